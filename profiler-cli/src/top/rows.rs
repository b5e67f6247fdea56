//! What each page of `ktau top` lists, in which order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_analysis::idle::IdleShares;
use ktau_analysis::names::{row_label, thread_label};
use ktau_analysis::parts::{Parts, USER, part_of, parts_of};
use ktau_analysis::sink::Sink;
use ktau_core::Group;
use ktau_core::model::cost::{Cost, Routine};
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::{Profile, Thread};
use ktau_core::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Page {
    Threads,
    /// Of one thread, or of all.
    Functions(Option<String>),
    /// Of a function, likewise.
    Routines(Option<String>, String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    /// `None` for what comes from stacks.
    pub calls: Option<u64>,
    /// Whether its user time was shared out by samples.
    pub is_sampled: bool,
    /// Without idle waits.
    pub parts_ns: Parts,
    pub idle_ns: u64,
}

impl Figures {
    fn of(calls: Option<u64>, cost: &Cost, idle: &Cost, profile: &Profile) -> Self {
        let parts_ns = parts_of(&cost.without(idle), &profile.events);
        Self { calls, is_sampled: cost.samples > 0, parts_ns, idle_ns: idle.wall_ns() }
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        if self.calls.or(other.calls).is_some() {
            self.calls = Some(operation(self.calls.unwrap_or(0), other.calls.unwrap_or(0)));
        }
        self.idle_ns = operation(self.idle_ns, other.idle_ns);
        self.is_sampled |= other.is_sampled;
        self.parts_ns = std::array::from_fn(|i| operation(self.parts_ns[i], other.parts_ns[i]));
    }

    pub fn active_ns(&self) -> u64 {
        self.parts_ns.into_iter().fold(0, u64::saturating_add)
    }

    pub fn waiting_ns(&self) -> u64 {
        self.parts_ns[part_of(Group::Sched)]
    }

    pub fn on_cpu_ns(&self) -> u64 {
        self.active_ns() - self.waiting_ns()
    }

    /// On the CPU.
    pub fn kernel_ns(&self) -> u64 {
        self.on_cpu_ns().saturating_sub(self.parts_ns[USER])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Active,
    Cpu,
    Kernel,
    Calls,
    Name,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Active => Self::Cpu,
            Self::Cpu => Self::Kernel,
            Self::Kernel => Self::Calls,
            Self::Calls => Self::Name,
            Self::Name => Self::Active,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active time",
            Self::Cpu => "time on the CPU",
            Self::Kernel => "kernel time",
            Self::Calls => "calls",
            Self::Name => "name",
        }
    }

    fn weight(self, figures: &Figures) -> u64 {
        match self {
            Self::Active => figures.active_ns(),
            Self::Cpu => figures.on_cpu_ns(),
            Self::Kernel => figures.kernel_ns(),
            Self::Calls => figures.calls.unwrap_or(0),
            Self::Name => 0,
        }
    }
}

impl Page {
    /// The page behind one of this page's rows.
    pub fn below(&self, row: &str) -> Option<Self> {
        match self {
            Self::Threads => Some(Self::Functions(Some(row.to_owned()))),
            Self::Functions(thread) => Some(Self::Routines(thread.clone(), row.to_owned())),
            Self::Routines(..) => None,
        }
    }

    /// What has happened since `earlier`, or since the start.
    pub fn rows(
        &self,
        profile: &Profile,
        earlier: Option<&Profile>,
        sort: Sort,
    ) -> Vec<(String, Figures)> {
        let before = earlier.map(|earlier| self.sums(earlier)).unwrap_or_default();
        let mut rows: Vec<_> = self.sums(profile).into_iter().collect();
        for (name, figures) in &mut rows {
            figures.combine(&before.get(name).copied().unwrap_or_default(), u64::saturating_sub);
        }
        rows.sort_by_key(|(_, figures)| Reverse(sort.weight(figures)));
        rows
    }

    fn sums(&self, profile: &Profile) -> BTreeMap<String, Figures> {
        let mut sums: BTreeMap<String, Figures> = BTreeMap::new();
        let mut add = |name, figures: Figures| {
            sums.entry(name).or_default().combine(&figures, u64::saturating_add);
        };
        for thread in profile.threads.iter().filter(|thread| self.covers(thread)) {
            let tree = &*Frames::Program.of(thread);
            let is_counted = thread.shown_stacks().is_none();
            let mut shares = IdleShares::default();
            shares.add(thread);
            let idle = shares.in_tree(tree, &profile.events);
            for (index, node) in tree.nodes.iter().enumerate() {
                let calls = (is_counted && index != 0).then_some(node.calls);
                let figures = || Figures::of(calls, &node.own, idle.of_node(index), profile);
                let function = || row_label(tree, node.function as usize);
                match self {
                    Self::Threads => {
                        add(thread_label(thread), Figures { is_sampled: false, ..figures() })
                    }
                    Self::Functions(_) => add(function(), figures()),
                    Self::Routines(_, wanted) if *wanted == function() => {
                        let mut user = Cost::of_user_ns(node.own.user_ns);
                        user.samples = node.own.samples;
                        let rest = Figures::of(calls, &user, &Cost::default(), profile);
                        add(Sink::remainder(profile.run.measured).label(), rest);
                        for (name, row) in routines(&node.own, idle.of_node(index), profile) {
                            add(name, row);
                        }
                    }
                    Self::Routines(..) => {}
                }
            }
        }
        sums
    }

    fn covers(&self, thread: &Thread) -> bool {
        match self {
            Self::Functions(Some(only)) | Self::Routines(Some(only), _) => {
                *only == thread_label(thread)
            }
            _ => true,
        }
    }
}

/// `blocked` gets a row for each routine that slept.
fn routines(cost: &Cost, idle: &Cost, profile: &Profile) -> Vec<(String, Figures)> {
    let mut rows = Vec::new();
    for &(id, amount) in cost.events() {
        let mut alone = Cost::default();
        alone.add_event(id, amount);
        let place = profile.events.get(id).and_then(Sink::blocked_in);
        let place = place.map(|place| format!(" in {place}")).unwrap_or_default();
        let idle_ns = amount.exclusive_ns - alone.without(idle).wall_ns();
        for Routine { group, name, amount } in alone.routines(&profile.events) {
            let mut figures = Figures { calls: Some(amount.calls), idle_ns, ..Figures::default() };
            figures.parts_ns[part_of(group)] = amount.exclusive_ns.saturating_sub(idle_ns);
            rows.push((format!("{} {}{place}", group.name(), printable(&name)), figures));
        }
    }
    rows
}
