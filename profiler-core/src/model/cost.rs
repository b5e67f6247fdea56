//! The one cost type, and the groups, routines and estimates that follow from it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::model::event::{Event, EventId, EventTable};
use crate::{Group, Kind};

/// Calls and time of an event, a routine or a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// For a [`Kind::Counter`], its value.
    pub calls: u64,
    /// With whatever nests inside.
    pub time_ns: u64,
    /// Without it.
    pub exclusive_ns: u64,
}

impl Amount {
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(other.calls),
            time_ns: self.time_ns.saturating_sub(other.time_ns),
            exclusive_ns: self.exclusive_ns.saturating_sub(other.exclusive_ns),
        }
    }

    fn only(self, calls: bool, time: bool, exclusive: bool) -> Self {
        Self {
            calls: if calls { self.calls } else { 0 },
            time_ns: if time { self.time_ns } else { 0 },
            exclusive_ns: if exclusive { self.exclusive_ns } else { 0 },
        }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
        self.exclusive_ns = self.exclusive_ns.saturating_add(other.exclusive_ns);
    }
}

/// What a part of a thread's life cost.
///
/// Wall time is user time plus the events' exclusive time and is not stored, so the sums that
/// ktau promises hold for every value of this type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Time outside every measured kernel event. Where the kernel was not measured, all time.
    pub user_ns: u64,
    /// Starts and stops of linked regions whose work lies in it.
    pub boundaries: u64,
    /// Uprobe traps whose work lies in it.
    pub traps: u64,
    /// Calls of throttled or excluded functions that were made in it.
    pub skipped_calls: u64,
    /// What an interpreter's hooks added to it, by the process's own estimate.
    pub hook_ns: u64,
    /// Samples of the stack that were taken in it.
    pub samples: u64,
    /// Those of them that found the thread in the kernel, outside every measured group.
    pub kernel_samples: u64,
    /// Sorted by event, each once.
    events: Vec<(EventId, Amount)>,
}

/// The ten groups of a [`Cost`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Groups([Amount; Group::ALL.len()]);

impl std::ops::Index<Group> for Groups {
    type Output = Amount;

    fn index(&self, group: Group) -> &Amount {
        &self.0[group as usize]
    }
}

/// One kernel routine of a [`Cost`]. The exclusive times of all of them add up to KERNEL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routine {
    pub group: Group,
    pub name: String,
    pub amount: Amount,
}

impl Cost {
    /// A cost with no kernel events.
    pub fn of_user_ns(user_ns: u64) -> Self {
        Self { user_ns, ..Self::default() }
    }

    pub fn events(&self) -> &[(EventId, Amount)] {
        &self.events
    }

    /// The events with their names.
    pub fn named<'a>(&'a self, table: &'a EventTable) -> impl Iterator<Item = (&'a Event, Amount)> {
        self.events.iter().filter_map(|&(id, amount)| Some((table.get(id)?, amount)))
    }

    pub fn add_event(&mut self, id: EventId, amount: Amount) {
        if amount == Amount::default() {
            return;
        }
        match self.events.binary_search_by_key(&id, |&(id, _)| id) {
            Ok(index) => self.events[index].1 += amount,
            Err(index) => self.events.insert(index, (id, amount)),
        }
    }

    /// Moves the cost to another event table: `ids[old]` is the new id.
    pub fn renumber(&mut self, ids: &[EventId]) {
        self.events.retain_mut(|(id, _)| ids.get(*id as usize).map(|&new| *id = new).is_some());
        self.events.sort_unstable_by_key(|&(id, _)| id);
        self.events
            .dedup_by(|later, kept| (later.0 == kept.0).then(|| kept.1 += later.1).is_some());
    }

    /// Makes room for this many more events.
    pub(crate) fn reserve(&mut self, events: usize) {
        self.events.reserve_exact(events);
    }

    pub fn kernel_ns(&self) -> u64 {
        self.events.iter().fold(0, |sum: u64, (_, amount)| sum.saturating_add(amount.exclusive_ns))
    }

    pub fn wall_ns(&self) -> u64 {
        self.user_ns.saturating_add(self.kernel_ns())
    }

    /// `~` if some of its user time was shared out by samples: the mark for such a figure.
    pub fn sampled_mark(&self) -> &'static str {
        if self.samples > 0 { "~" } else { "" }
    }

    /// The part of `user_ns` that, going by the samples, was spent in the kernel.
    pub fn sampled_kernel_ns(&self) -> u64 {
        let weights = [self.samples.saturating_sub(self.kernel_samples), self.kernel_samples];
        apportion(self.user_ns, &weights).last().unwrap_or(0)
    }

    /// Wall time without SCHED's.
    pub fn on_cpu_ns(&self, table: &EventTable) -> u64 {
        let is_off = |kind| matches!(kind, Kind::Blocked | Kind::RunQueue | Kind::Preempted);
        let on_cpu = self.named(table).filter(|(event, _)| !is_off(event.kind));
        on_cpu.fold(self.user_ns, |sum, (_, amount)| sum.saturating_add(amount.exclusive_ns))
    }

    /// Makes user time whatever the events leave of `wall_ns`.
    pub fn set_wall_ns(&mut self, wall_ns: u64) {
        self.user_ns = wall_ns.saturating_sub(self.kernel_ns());
    }

    /// What is left of this cost without `part`. No figure goes below zero.
    #[must_use]
    pub fn without(&self, part: &Self) -> Self {
        let mut rest = Self {
            user_ns: self.user_ns.saturating_sub(part.user_ns),
            boundaries: self.boundaries.saturating_sub(part.boundaries),
            traps: self.traps.saturating_sub(part.traps),
            skipped_calls: self.skipped_calls.saturating_sub(part.skipped_calls),
            hook_ns: self.hook_ns.saturating_sub(part.hook_ns),
            samples: self.samples.saturating_sub(part.samples),
            kernel_samples: self.kernel_samples.saturating_sub(part.kernel_samples),
            events: Vec::new(),
        };
        for &(id, amount) in &self.events {
            let index = part.events.binary_search_by_key(&id, |&(id, _)| id);
            let taken = index.map(|index| part.events[index].1).unwrap_or_default();
            rest.add_event(id, amount.saturating_sub(taken));
        }
        rest
    }

    pub fn groups(&self, table: &EventTable) -> Groups {
        let mut groups = Groups::default();
        for (event, amount) in self.named(table) {
            for share in event.shares() {
                groups.0[share.group as usize] +=
                    amount.only(share.group_calls, share.group_time, share.exclusive);
            }
            let instants = Amount { time_ns: amount.exclusive_ns, ..amount };
            groups.0[Group::Kernel as usize] += instants.only(event.outermost, true, true);
        }
        groups
    }

    /// The routines, by group and name.
    pub fn routines(&self, table: &EventTable) -> Vec<Routine> {
        let mut routines: BTreeMap<(Group, &str, &str), Amount> = BTreeMap::new();
        for (event, amount) in self.named(table) {
            for share in event.shares() {
                if let Some((prefix, name)) = share.routine {
                    *routines.entry((share.group, prefix, name)).or_default() +=
                        amount.only(share.routine_calls, true, share.exclusive);
                }
            }
        }
        routines
            .into_iter()
            .map(|((group, prefix, name), amount)| Routine {
                group,
                name: [prefix, name].concat(),
                amount,
            })
            .collect()
    }

    /// Perf events and allocation counts, by name.
    pub fn counters<'a>(&'a self, table: &'a EventTable) -> impl Iterator<Item = (&'a str, u64)> {
        self.named(table)
            .filter(|(event, _)| event.kind == Kind::Counter)
            .map(|(event, amount)| (event.name.as_str(), amount.calls))
    }

    /// The value of one of the [`Cost::counters`].
    pub fn counter(&self, table: &EventTable, name: &str) -> u64 {
        let values = self.counters(table).filter(|&(counter, _)| counter == name);
        values.fold(0, |sum: u64, (_, value)| sum.saturating_add(value))
    }
}

impl AddAssign<&Self> for Cost {
    fn add_assign(&mut self, other: &Self) {
        self.user_ns = self.user_ns.saturating_add(other.user_ns);
        self.boundaries = self.boundaries.saturating_add(other.boundaries);
        self.traps = self.traps.saturating_add(other.traps);
        self.skipped_calls = self.skipped_calls.saturating_add(other.skipped_calls);
        self.hook_ns = self.hook_ns.saturating_add(other.hook_ns);
        self.samples = self.samples.saturating_add(other.samples);
        self.kernel_samples = self.kernel_samples.saturating_add(other.kernel_samples);
        for &(id, amount) in &other.events {
            self.add_event(id, amount);
        }
    }
}

/// Divides `amount` in proportion to `weights`. The parts add up exactly, and the first takes all
/// if no weight is above zero.
pub(super) fn apportion(amount: u64, weights: &[u64]) -> impl Iterator<Item = u64> {
    let all = weights.iter().fold(0, |sum: u64, &weight| sum.saturating_add(weight));
    let (mut weight_so_far, mut given) = (0_u64, 0);
    weights.iter().map(move |&weight| {
        weight_so_far = weight_so_far.saturating_add(weight);
        let due = (u128::from(amount) * u128::from(weight_so_far)).checked_div(all.into());
        let due = due.map_or(amount, |due| due as u64);
        due - std::mem::replace(&mut given, due)
    })
}

/// What one event of each sort costs on the profiled machine, in picoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calibration {
    /// Added by one start or stop of a linked region.
    pub boundary_ps: u64,
    /// Added by one uprobe trap.
    pub trap_ps: u64,
    /// Added to a system call by the tracepoints and their programs. Other events are taken to
    /// cost the same, page faults apart.
    pub syscall_probes_ps: u64,
    pub fault_probes_ps: u64,
    /// The part of a traced system call that lies outside its two hooks.
    pub syscall_unseen_ps: u64,
    pub fault_unseen_ps: u64,
    /// Added by one call of a throttled or excluded function, both ends together.
    pub skipped_call_ps: u64,
}
