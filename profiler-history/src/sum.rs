//! Adds up the intervals of one host, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use ktau_core::model::event::{EventId, EventTable};
use ktau_core::model::finished_threads::FinishedThreads;
use ktau_core::model::losses::{Loss, Losses};
use ktau_core::model::profile::{Place, Profile, Role, Run, Thread};
use ktau_core::model::stack_folding::StackFolding;
use ktau_core::model::thread_sum::ThreadSum;
use ktau_core::units;

/// The row of the threads whose program has no room for a row of its own.
const OTHER_PROGRAMS: &str = "[other threads]";
const MOST_WARNINGS: usize = 200;
/// Between two intervals, a shorter time is not worth a word.
const SHORTEST_GAP_NS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the threads that have ended, the longest keep a row each, and the others share one for
    /// each program and cgroup. There are about this many rows of either sort.
    pub rows: usize,
    /// The frames of all stacks. The cheapest are folded.
    pub frames: usize,
}

impl Limits {
    /// For ktaud, which is to stay small.
    pub const STORED: Self = Self { rows: 256, frames: 40_000 };
    pub const READ: Self = Self { rows: 8192, frames: 1_000_000 };
}

/// A program and a cgroup.
type Origin = (String, Option<String>);

#[derive(Clone)]
pub struct Sum {
    limits: Limits,
    run: Option<Run>,
    /// Without those of the threads.
    losses: Losses,
    warnings: BTreeSet<String>,
    events: EventTable,
    /// Each with the number of the last interval that had it.
    threads: BTreeMap<Place, (u64, ThreadSum)>,
    intervals: u64,
    /// Each with how many threads it sums.
    summed: BTreeMap<Origin, (u64, ThreadSum)>,
    /// How many call paths and the like there are, and at how many the stacks are next folded.
    rows: usize,
    most_rows: usize,
}

impl Sum {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            run: None,
            losses: Losses::default(),
            warnings: BTreeSet::new(),
            events: EventTable::default(),
            threads: BTreeMap::new(),
            intervals: 0,
            summed: BTreeMap::new(),
            rows: 0,
            most_rows: limits.frames,
        }
    }

    /// Adds the interval that follows those so far.
    pub fn add(&mut self, interval: Profile) {
        let Profile { run, mut losses, warnings, events, threads } = interval;
        self.add_run(run);
        warnings.into_iter().for_each(|warning| self.warn(warning));
        let mut ids = vec![0; events.events().len()];
        let used = threads.iter().flat_map(Thread::costs).flat_map(|cost| cost.events());
        for id in BTreeSet::<EventId>::from_iter(used.map(|&(id, _)| id)) {
            if let Some(event) = events.get(id) {
                ids[id as usize] = self.events.intern(event.clone());
            }
        }
        self.intervals += 1;
        let slowest = self.run.as_ref().map_or(0, |run| run.slowest as usize);
        for mut thread in threads {
            losses = losses.without(&thread.losses);
            thread.renumber(&ids);
            self.insert(thread, self.intervals, slowest);
        }
        self.losses += &losses;
        self.bound(slowest);
    }

    /// For a sum that is given nothing but threads that have ended, all on one event table.
    pub fn add_ended(&mut self, thread: Thread, slowest: usize) {
        self.intervals = 1;
        self.insert(thread, 0, slowest);
        self.bound(slowest);
    }

    /// An interval that is missing has no say in what was measured.
    fn add_run(&mut self, later: Run) {
        let Some(sum) = self.run.take() else { return self.run = Some(later) };
        let end = |run: &Run| run.started_unix_ns.saturating_add(run.duration_ns);
        let gap_ns = later.started_unix_ns.saturating_sub(end(&sum));
        if gap_ns >= SHORTEST_GAP_NS {
            let gap = units::duration(gap_ns);
            self.warn(format!("the history has a gap of {gap}, in which ktaud did not run"));
        }
        let started_unix_ns = sum.started_unix_ns;
        let duration_ns = (end(&later).saturating_sub(started_unix_ns))
            .max(sum.duration_ns.saturating_add(later.duration_ns));
        let run = match (sum.id.is_empty(), later.id.is_empty()) {
            (_, true) => sum,
            (true, _) => later,
            _ => Run {
                measured: sum.measured.intersection(later.measured),
                counters: later
                    .counters
                    .into_iter()
                    .filter(|it| sum.counters.contains(it))
                    .collect(),
                slowest: sum.slowest.max(later.slowest),
                steal_ns: sum.steal_ns.zip(later.steal_ns).map(|(a, b)| a.saturating_add(b)),
                ..later
            },
        };
        self.run = Some(Run { started_unix_ns, duration_ns, ..run });
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.insert(warning);
        } else if !self.warnings.contains(&warning) {
            self.losses.add(Loss::WarningsDropped, 1);
        }
    }

    fn insert(&mut self, thread: Thread, interval: u64, slowest: usize) {
        let Some(place) = thread.place else { return self.add_to_its_program(thread, slowest) };
        let (seen, sum) = self.threads.entry(place).or_default();
        let before = sum.rows();
        sum.add_later(thread, slowest);
        (*seen, self.rows) = (interval, self.rows + sum.rows() - before);
    }

    fn add_to_its_program(&mut self, thread: Thread, slowest: usize) {
        let mut origin = (thread.program().to_owned(), thread.cgroup.clone());
        // A machine may make new cgroups for ever, and new programs too.
        for (rows, fallback) in [(1, origin.0.clone()), (2, OTHER_PROGRAMS.to_owned())] {
            if self.summed.len() >= rows * self.limits.rows && !self.summed.contains_key(&origin) {
                origin = (fallback, None);
            }
        }
        let (count, sum) = self.summed.entry(origin).or_default();
        *count = count.saturating_add(if let Role::Overflow(it) = thread.role { it } else { 1 });
        let before = sum.rows();
        sum.add_other(thread, slowest);
        self.rows += sum.rows() - before;
    }

    /// Every living thread is in every interval, so those that the last one lacks have ended.
    fn bound(&mut self, slowest: usize) {
        let ended = || self.threads.iter().filter(|(_, (seen, _))| *seen != self.intervals);
        if ended().count() > 2 * self.limits.rows {
            let mut ended = Vec::from_iter(ended().map(|(&place, (_, it))| (it.wall_ns(), place)));
            ended.sort_unstable();
            for (_, place) in &ended[..ended.len() - self.limits.rows] {
                if let Some((_, sum)) = self.threads.remove(place) {
                    self.rows = self.rows.saturating_sub(sum.rows());
                    self.add_to_its_program(sum.finish(), slowest);
                }
            }
        }
        if self.rows > self.most_rows {
            let (mut folding, mut folded) = (StackFolding::new(self.limits.frames / 2), Vec::new());
            for (seen, mut thread) in self.take_threads() {
                folding.add(&mut thread, &mut folded);
                folded.push((seen, thread));
            }
            folded.into_iter().for_each(|(seen, thread)| self.insert(thread, seen, slowest));
            // Counted functions are never folded, and may fill it all.
            self.most_rows = self.limits.frames.max(2 * self.rows);
        }
    }

    fn take_threads(&mut self) -> impl Iterator<Item = (u64, Thread)> + use<> {
        self.rows = 0;
        let apart = std::mem::take(&mut self.threads).into_values();
        let summed = std::mem::take(&mut self.summed).into_iter();
        let summed = summed.map(|((name, cgroup), (count, sum))| {
            (0, Thread { name, cgroup, role: Role::Overflow(count), ..sum.finish() })
        });
        apart.map(|(seen, sum)| (seen, sum.finish())).chain(summed)
    }

    /// The threads so far, each with where it goes in a profile.
    pub fn into_threads(mut self) -> Vec<(Place, Thread)> {
        let threads = self.take_threads().zip(u64::MAX / 2..);
        threads.map(|((_, it), last)| (it.place.unwrap_or((last, 0)), it)).collect()
    }

    pub fn finish(mut self) -> Profile {
        let (run, events) = (self.run.take().unwrap_or_default(), std::mem::take(&mut self.events));
        let warnings = std::mem::take(&mut self.warnings).into_iter().collect();
        // The rows tell how many threads they sum, in this interval as in those that it joins.
        let summed = self.summed.values().fold(0, |all: u64, (it, _)| all.saturating_add(*it));
        let mut losses = self.losses.without(&[(Loss::ThreadsSummed, u64::MAX)].into());
        losses.add(Loss::ThreadsSummed, summed);
        let threads = FinishedThreads::default().threads(self.into_threads(), false);
        threads.iter().for_each(|thread| losses += &thread.losses);
        Profile { run, losses, warnings, events, threads }
    }
}
