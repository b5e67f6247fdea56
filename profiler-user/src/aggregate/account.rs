//! Joins one thread's segments into its call tree.
//!
//! The kernel's counters say what a segment cost in all. A client's tree says where most of that
//! went, and the rest happened after its last boundary, in the innermost open call.

use std::collections::HashSet;

use ktau_common::slot::EVENT_COUNTERS;
use ktau_core::driver::ThreadBuilder;
use ktau_core::engine::ArenaSnapshot;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::{Run, Thread};

use super::arena;
use super::findings::Findings;
use super::names::Names;
use super::resets::Resets;
use crate::model::Segment;

/// More distinct keys than this in one tree, even with those inherited, can only be invented.
const MAX_KEYS: usize = 4 * EVENT_COUNTERS;
/// A living thread's tree is read after its counters, and so can be ahead of them. This is ample.
const LAG_NS: u64 = 600_000_000_000;

/// What all accounts of a session share.
pub struct Context<'a> {
    pub run: &'a Run,
    /// The start of the run on the kernel's clock.
    pub started_ns: u64,
    pub names: &'a mut Names,
    pub findings: &'a mut Findings,
}

#[derive(Clone, Default)]
pub struct Account {
    thread: ThreadBuilder,
    /// The latest segment without a tree. A child that continues its parent's tree accounts for it.
    unclaimed: Cost,
    /// All segments so far as one, with ktau's own work left in. The tree with the probed calls
    /// spans them all, so this is kept where there are probes.
    pub life: Option<Segment>,
    /// When the first segment began and the last one ended, on the kernel's clock.
    observed_ns: Option<(u64, u64)>,
    is_inherited: bool,
    pub resets: Resets,
    /// About how much memory it takes: the size of all that was added.
    pub bytes: usize,
}

impl Account {
    pub fn inherited(&self) -> Self {
        Self { thread: self.thread.inherited(), is_inherited: true, ..self.clone() }
    }

    /// Adds a segment, with the tree that its client kept.
    pub fn add(&mut self, segment: &Segment, context: &mut Context) {
        let records = segment.arena.as_deref().map(arena::copy);
        self.add_with(segment, records.as_deref(), context);
    }

    /// Adds a segment, with the memory of the engine that recorded meanwhile.
    pub fn add_with(&mut self, segment: &Segment, records: Option<&[u8]>, context: &mut Context) {
        let Context { run, started_ns, names, findings } = context;
        let first_ns = self.observed_ns.map_or(segment.since_ns, |(first_ns, _)| first_ns);
        self.observed_ns = Some((first_ns, segment.end_ns()));
        self.bytes += size_of::<Thread>() + size_of_val(&segment.events[..]);
        self.thread.add_own_work(segment.own_ns);
        let mut whole = Cost::default();
        for &(key, reading) in &segment.events {
            if let Some(event) = names.of_kernel(key) {
                whole.add_event(event, reading.into());
            }
        }
        whole.set_wall_ns(segment.wall_ns);
        let Some(records) = records else {
            return self
                .thread
                .add_outside_functions(&std::mem::replace(&mut self.unclaimed, whole));
        };

        self.bytes += records.len();
        let since_ns = segment.since_ns.saturating_sub(*started_ns);
        let mut keys = HashSet::new();
        let since = (since_ns, run.started_unix_ns + since_ns);
        let mut snapshot = ArenaSnapshot::read(records, since, |key| {
            (keys.contains(&key) || keys.len() < MAX_KEYS && keys.insert(key))
                .then(|| names.of_client(key))?
        });
        if snapshot.continues_parent {
            whole += &std::mem::take(&mut self.unclaimed);
        }
        snapshot.discard_if_past(whole.wall_ns().saturating_mul(2).saturating_add(LAG_NS));
        let ahead_ns = snapshot.charged().wall_ns().checked_sub(whole.wall_ns());
        match segment.read_at.zip(ahead_ns) {
            // The tree has all that the counters had, perhaps under later names. The thread was
            // observed for that much longer, as far as the clock bears it out.
            Some((read_at, ahead_ns)) => {
                let lag_ns = read_at.elapsed().as_nanos() as u64;
                self.observed_ns = Some((first_ns, segment.end_ns() + ahead_ns.min(lag_ns)));
            }
            None => snapshot.close(&whole),
        }
        names.code.name_functions(snapshot.functions_mut());
        if snapshot.resets() > 0 {
            let mut before = self.thread.clone();
            before.add_outside_functions(&self.unclaimed);
            self.resets.add_engine(snapshot.resets(), before);
        }
        self.thread.add(&snapshot, run.slowest as usize);
        for warning in snapshot.warnings {
            findings.warn(warning);
        }
    }

    pub fn finish(mut self, thread: Thread) -> Thread {
        self.thread.add_outside_functions(&self.unclaimed);
        let observed_ns = self.observed_ns.filter(|_| !self.is_inherited);
        let lifetime_ns = observed_ns.map(|(first_ns, last_ns)| last_ns.saturating_sub(first_ns));
        self.thread.finish(Thread { lifetime_ns, ..thread })
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use ktau_common::slot::Reading;
    use ktau_core::driver::{CallEvent, Driver};
    use ktau_core::engine::Site;
    use ktau_core::{GroupSet, Key, Kind};

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The wall time and the lifetime of a thread whose tree reaches to its 100th second, and whose
    /// counters were read in the middle of a system call, `lag` ago.
    fn figures(counted_ns: u64, lag: Duration) -> (u64, u64) {
        let mut driver = Driver::on_heap(1).unwrap();
        driver.apply(CallEvent::Boundary { now_ns: 100 * SECOND });
        driver.apply(CallEvent::Enter(&Site::named(b"a")));
        let open = Reading { calls: 1, time_ns: 5 * SECOND, exclusive_ns: 5 * SECOND };
        let segment = Segment {
            wall_ns: counted_ns,
            events: vec![(Key::new(Kind::Syscall, 0), open)],
            read_at: Some(Instant::now() - lag),
            ..Segment::default()
        };
        let (names, findings) = (&mut Names::new(GroupSet::ALL), &mut Findings::default());
        let mut context = Context { run: &Run::default(), started_ns: 0, names, findings };
        let mut account = Account::default();
        account.add_with(&segment, Some(driver.engine().bytes()), &mut context);
        let thread = account.finish(Thread::default());
        (thread.tree.total().wall_ns(), thread.lifetime_ns.unwrap())
    }

    #[test]
    fn a_tree_that_is_read_late_extends_its_threads_life_by_no_more_than_the_delay() {
        assert_eq!(figures(110 * SECOND, Duration::ZERO), (110 * SECOND, 110 * SECOND));
        assert_eq!(figures(98 * SECOND, Duration::from_secs(3)), (100 * SECOND, 100 * SECOND));
        let (wall_ns, lifetime_ns) = figures(10 * SECOND, Duration::ZERO);
        assert!(wall_ns == 100 * SECOND && lifetime_ns < wall_ns, "{wall_ns} {lifetime_ns}");
    }
}
