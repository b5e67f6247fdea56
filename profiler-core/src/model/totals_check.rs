//! Holds a profile's totals against figures that were not derived from them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use crate::model::cost::Cost;
use crate::model::event::Cause;
use crate::model::losses::Loss;
use crate::model::profile::{Profile, Role, Thread};
use crate::units::duration;

/// The loss counts the rest.
const MOST_WARNINGS: usize = 10;

/// By how much a figure may pass its witness: a share of the witness, and a fixed time.
#[derive(Clone, Copy)]
struct Tolerance {
    percent: u64,
    fixed_ns: u64,
}

/// The two are not read at one instant.
const OF_CLOCKS: Tolerance = Tolerance { percent: 1, fixed_ns: 20_000_000 };
/// A task also holds its CPU during interrupts, which the scheduler may not charge to it, and for
/// the end of its exit, which is not observed.
const OF_CPU_TIME: Tolerance = Tolerance { percent: 10, fixed_ns: 50_000_000 };

impl Tolerance {
    fn around(self, witness_ns: u64) -> u64 {
        witness_ns / 100 * self.percent + self.fixed_ns
    }

    fn is_exceeded(self, figure_ns: u64, witness_ns: u64) -> bool {
        figure_ns.saturating_sub(witness_ns) > self.around(witness_ns)
    }
}

impl Profile {
    /// The profile, with a warning and a loss for each total that cannot be right.
    pub fn with_totals_checked(&self) -> Cow<'_, Self> {
        let is_reported = self.losses.get(Loss::TotalsInconsistent) > 0;
        let failures = if is_reported { Vec::new() } else { self.failures() };
        if failures.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut checked = self.clone();
        checked.losses.add(Loss::TotalsInconsistent, failures.len() as u64);
        checked.warnings.splice(..0, failures.into_iter().take(MOST_WARNINGS));
        Cow::Owned(checked)
    }

    fn failures(&self) -> Vec<String> {
        let cpu_times = self.cpu_ns_by_pid();
        let mut failures = Vec::new();
        for thread in &self.threads {
            let total = thread.tree.total();
            let found = (against_lifetime(thread, &total).into_iter())
                .chain(against_stacks(thread, &total))
                .chain(self.against_culprits(thread, &total, &cpu_times));
            let Thread { name, tid, .. } = thread;
            failures.extend(found.map(|failure| format!("thread {name} (tid {tid}) {failure}")));
        }
        failures
    }

    /// `None` for a process with a thread whose time is unknown.
    fn cpu_ns_by_pid(&self) -> HashMap<u32, Option<u64>> {
        let mut sums = HashMap::new();
        let missing_threads = [Loss::ThreadsFolded, Loss::ThreadsNotFollowed, Loss::NoticesLost];
        if missing_threads.into_iter().any(|loss| self.losses.get(loss) > 0) {
            return sums;
        }
        for thread in self.threads.iter().filter(|thread| thread.pid != 0) {
            let sum: &mut Option<u64> = sums.entry(thread.pid).or_insert(Some(0));
            *sum = sum.zip(thread.cpu_ns).map(|(sum, cpu_ns)| sum.saturating_add(cpu_ns));
        }
        sums
    }

    fn against_culprits(
        &self,
        thread: &Thread,
        total: &Cost,
        cpu_times: &HashMap<u32, Option<u64>>,
    ) -> Vec<String> {
        // Many threads can wait behind one task at once.
        if let Role::Overflow(_) = thread.role {
            return Vec::new();
        }
        let mut blame: BTreeMap<u32, (&str, u64)> = BTreeMap::new();
        for (event, amount) in total.named(&self.events) {
            if let Cause::Task { name, pid } = &event.cause {
                let (_, sum) = blame.entry(*pid).or_insert((name, 0));
                *sum = sum.saturating_add(amount.exclusive_ns);
            }
        }
        let (run_ns, steal_ns) = (self.run.duration_ns, self.run.steal_ns.unwrap_or(0));
        let failure = |(pid, (name, blame_ns)): (u32, (&str, u64))| {
            let witness = match cpu_times.get(&pid).copied().flatten() {
                _ if OF_CLOCKS.is_exceeded(blame_ns, run_ns) => {
                    format!("in a run of {}", duration(run_ns))
                }
                Some(cpu_ns)
                    if OF_CPU_TIME.is_exceeded(blame_ns.saturating_sub(steal_ns), cpu_ns) =>
                {
                    format!("which was on a CPU for {}", duration(cpu_ns))
                }
                _ => return None,
            };
            Some(format!(
                "blames a wait of {} on {name} (pid {pid}), {witness}",
                duration(blame_ns)
            ))
        };
        blame.into_iter().filter_map(failure).collect()
    }
}

fn against_lifetime(thread: &Thread, total: &Cost) -> Option<String> {
    let lifetime_ns = thread.lifetime_ns?;
    let accounted_ns =
        total.wall_ns().saturating_add(thread.ktau_ns).saturating_add(thread.set_aside_ns());
    (accounted_ns.abs_diff(lifetime_ns) > OF_CLOCKS.around(lifetime_ns)).then(|| {
        format!("accounts for {}, but lived for {}", duration(accounted_ns), duration(lifetime_ns))
    })
}

fn against_stacks(thread: &Thread, total: &Cost) -> Option<String> {
    let (stacks_ns, wall_ns) = (thread.shown_stacks()?.tree.total().wall_ns(), total.wall_ns());
    (stacks_ns != wall_ns).then(|| {
        let difference = duration(stacks_ns.abs_diff(wall_ns));
        format!("has stacks whose sum is {difference} off its total of {}", duration(wall_ns))
    })
}
