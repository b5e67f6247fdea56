//! Costs as a program sees them, and measuring one piece of code.

use std::fmt;
use std::sync::Arc;

use ktau_common::slot::Reading;
use ktau_core::model::annotations::ALLOCATION_COUNTERS;
use ktau_core::model::cost::{self, Amount};
use ktau_core::model::event::EventTable;
use ktau_core::os::clock::kernel_ns;
use ktau_core::units::duration;
use ktau_core::{Group, GroupSet, Key, Kind};

use crate::recorder::{self, Recorder};
use crate::runtime;
use crate::session::collection;

/// What some code cost. Whatever was not measured is `None`, never 0: without ktaud, that is all
/// but the wall time.
///
/// ```
/// let ((), cost) = ktau::measure(std::thread::yield_now);
/// match cost.group(ktau::Group::Sched) {
///     Some(off_cpu) => println!("{} ns off the CPU", off_cpu.time_ns),
///     None => println!("{cost}"),
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub(crate) cost: cost::Cost,
    pub(crate) events: Arc<EventTable>,
    pub(crate) measured: GroupSet,
}

impl Cost {
    /// Elapsed time, without ktau's own slow paths.
    pub fn wall_ns(&self) -> u64 {
        self.cost.wall_ns()
    }

    /// Time outside the kernel.
    pub fn user_ns(&self) -> Option<u64> {
        self.measured.contains(Group::Kernel).then_some(self.cost.user_ns)
    }

    /// The calls and time of a kernel group.
    pub fn group(&self, group: Group) -> Option<Amount> {
        self.measured.contains(group).then(|| self.cost.groups(&self.events)[group])
    }

    /// How many system calls were made.
    pub fn syscalls(&self) -> Option<u64> {
        self.group(Group::Syscall).map(|amount| amount.calls)
    }

    /// How many page faults trapped.
    pub fn faults(&self) -> Option<u64> {
        self.group(Group::Except).map(|amount| amount.calls)
    }

    /// How many allocations went through [`Allocator`](crate::Allocator), and their bytes. `None`
    /// until it has counted any.
    pub fn allocations(&self) -> Option<(u64, u64)> {
        let [count, bytes] = ALLOCATION_COUNTERS.map(|(_, name)| name);
        let is_counted = self.events.events().iter().any(|event| event.name == count);
        let value = |name| self.cost.counter(&self.events, name);
        is_counted.then(|| (value(count), value(bytes)))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", duration(self.wall_ns()))?;
        let Some(user_ns) = self.user_ns() else { return write!(out, " (kernel not measured)") };
        write!(out, " (user {}", duration(user_ns))?;
        for group in Group::PARTS {
            match self.group(group) {
                None => write!(out, ", {} not measured", group.name())?,
                Some(amount) if amount == Amount::default() => {}
                Some(Amount { calls, exclusive_ns, .. }) => {
                    write!(out, ", {} {calls}x {}", group.name(), duration(exclusive_ns))?;
                }
            }
        }
        write!(out, ")")
    }
}

/// Runs `work`, and tells what it cost this thread. It adds nothing to the profile, and pauses,
/// resets and filters make no difference to it.
///
/// ```
/// let (sum, cost) = ktau::measure(|| (1..=100).sum::<u64>());
/// assert_eq!(sum, 5050);
/// // A test under ktaud asserts `Some(0)`, which "not measured" cannot pass.
/// assert!(matches!(cost.syscalls(), Some(0) | None));
/// ```
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Cost) {
    let mut before = runtime::unrecorded(Totals::of);
    let started_ns = before.as_ref().map_or_else(now_ns, |before| before.monotonic_ns);
    let result = work();
    let cost = runtime::unrecorded(|recorder| before.take()?.until(&Totals::of(recorder)));
    let wall_alone = || cost::Cost::of_user_ns(now_ns().saturating_sub(started_ns));
    (result, cost.flatten().unwrap_or_else(|| Cost { cost: wall_alone(), ..Cost::default() }))
}

fn now_ns() -> u64 {
    kernel_ns(libc::CLOCK_MONOTONIC)
}

/// All that a thread has cost so far, and ktau's own part of that.
struct Totals {
    /// When the recorder started, which tells it from one made for another daemon or process.
    recorder: u64,
    monotonic_ns: u64,
    measured: GroupSet,
    events: Vec<(Key, Reading)>,
    own_events: Vec<(Key, Reading)>,
    own_user_ns: u64,
}

impl Totals {
    fn of(recorder: &mut Recorder) -> Self {
        let mut own_events = Vec::new();
        let own_user_ns =
            recorder.engine().own_work(|key, reading| own_events.push((key, reading)));
        own_events.retain(|(key, _)| !key.is(Kind::Counter));
        let mut events = recorder.kernel_totals();
        let allocated = ALLOCATION_COUNTERS.into_iter().zip(recorder.allocated);
        let allocated = allocated.filter(|_| recorder::counts_allocations());
        events.extend(
            allocated.map(|((key, _), calls)| (key, Reading { calls, ..Reading::default() })),
        );
        let started_ns = &recorder.thread_entry().started_ns;
        Self {
            recorder: started_ns.load(std::sync::atomic::Ordering::Relaxed),
            monotonic_ns: recorder.monotonic_ns(),
            measured: recorder.measured(),
            events,
            own_events,
            own_user_ns,
        }
    }

    fn until(&self, later: &Self) -> Option<Cost> {
        if self.recorder != later.recorder {
            return None;
        }
        let mut table = EventTable::default();
        let mut change = |before: &[(Key, Reading)], after: &[(Key, Reading)]| {
            let [before, after] = [before, after].map(|events| {
                let mut cost = cost::Cost::default();
                for &(key, reading) in events {
                    if let Some(event) = collection::intern(&mut table, key) {
                        cost.add_event(event, reading.into());
                    }
                }
                cost
            });
            after.without(&before)
        };
        let mut whole = change(&self.events, &later.events);
        whole.set_wall_ns(later.monotonic_ns.saturating_sub(self.monotonic_ns));
        let mut own = change(&self.own_events, &later.own_events);
        own.user_ns = later.own_user_ns.saturating_sub(self.own_user_ns);
        Some(Cost { cost: whole.without(&own), events: Arc::new(table), measured: later.measured })
    }
}
