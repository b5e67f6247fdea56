//! Sets each rank against the median rank, function by function.
//!
//! Only self time is compared, so that a delay shows in the function where it happened and not in
//! all of its callers too.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::event::{Cause, Event, EventId, EventTable};
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::{Profile, Thread};
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::units::duration;

use crate::coverage::Coverage;
use crate::figures::median_of_sorted;
use crate::idle::blocked_part;
use crate::load;
use crate::names::row_label;
use crate::parts::{PART_COUNT, Splitter, own_costs};
use crate::sink::{Sink, culprit};

/// What a reader of any list of outliers should know.
pub const OUTLIER_CAVEAT: &str = "those without a culprit may only be waiting for the others";

/// A rank is an outlier in a function if it exceeds the median by this part of the median,
const LEAST_EXCESS: f32 = 0.1;
/// by this many median deviations, which no more than ordinary scatter would reach,
const LEAST_DEVIATIONS: f32 = 5.0;
/// and by this part of a median rank's whole time.
const LEAST_PART_OF_RUN: f32 = 0.005;

/// Excess that a culprit caused ranks this much higher than other excess, which is often only the
/// time spent waiting for the culprit's victim.
const CULPRIT_WEIGHT: u64 = 10;
/// The groups in which a culprit's time lies.
const TAKEN_GROUPS: [Group; 3] = [Group::Sched, Group::Irq, Group::Bh];

/// One function on one rank. There may be millions, hence `f32`.
#[derive(Clone, Copy, Default)]
struct RankCost {
    ran: bool,
    part_ns: [f32; PART_COUNT],
    /// The event that stands for the outside culprit which took most, and what that took.
    culprit: EventId,
    culprit_ns: f32,
    /// How many processes of that name it stands for.
    namesakes: u16,
}

impl RankCost {
    fn wall_ns(&self) -> f32 {
        self.part_ns.iter().sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rank {
    /// The N of `profile.N.C.T`.
    pub node: u32,
    pub host: String,
    pub affinity: String,
    /// That of its largest process.
    pub peak_rss_bytes: Option<u64>,
    is_mpi_rank: bool,
}

/// Such as `2 on node1 (CPUs 0-3)`. Safe on a terminal.
impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.node)?;
        if !self.host.is_empty() {
            write!(f, " on {}", printable(&self.host))?;
        }
        if !self.affinity.is_empty() {
            write!(f, " (CPUs {})", printable(&self.affinity))?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct RanksBuilder {
    frames: Frames,
    throttled: BTreeMap<String, Coverage>,
    has_stacks: bool,
    ranks: Vec<Rank>,
    rank_indices: HashMap<u32, usize>,
    function_indices: HashMap<String, usize>,
    /// By function, then by rank.
    cells: Vec<Vec<RankCost>>,
    culprit_of_event: Vec<Option<Culprit>>,
    first_event_of_culprit: HashMap<String, EventId>,
    first_event_of_program: HashMap<String, EventId>,
    splitter: Splitter,
    /// Kept only to save allocations.
    taken: Vec<(Culprit, f32)>,
}

/// Each field is the first event that it was to blame for. A program's processes count as one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Culprit {
    program: EventId,
    process: EventId,
}

/// A function's self time over the ranks that ran it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spread {
    pub function: String,
    pub ranks: usize,
    pub median_ns: u64,
    /// The time, and the rank that has it.
    pub least: (u64, u32),
    pub most: (u64, u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlier {
    pub rank: Rank,
    pub function: String,
    pub own_ns: u64,
    /// That of the other ranks which ran the function, and how many they are.
    pub median_ns: u64,
    others: usize,
    /// The group that grew most over its median (`None` for user time), and by how much.
    pub growth: (Option<Group>, u64),
    /// The same among the groups that no culprit can swell.
    own_growth: (Option<Group>, u64),
    /// The outside culprit that took much more here than on the median rank, and what it took.
    pub culprit: Option<(String, u64)>,
}

impl Outlier {
    pub fn excess_ns(&self) -> u64 {
        self.own_ns.saturating_sub(self.median_ns)
    }

    /// How much it tells of why the job was slow. A culprit that took time from a rank which was
    /// waiting anyway delayed nobody, and excess in an MPI call is mostly such waiting.
    fn weight(&self) -> u64 {
        let taken_ns = self.culprit.as_ref().map_or(0, |culprit| culprit.1);
        let caused_ns = taken_ns.min(self.excess_ns());
        let weight = self.excess_ns().max(caused_ns.saturating_mul(CULPRIT_WEIGHT));
        let weight = weight.max(taken_ns / CULPRIT_WEIGHT);
        let is_mpi_call = self.function.trim_start_matches('P').starts_with("MPI_");
        if is_mpi_call { weight / 2 } else { weight }
    }

    /// The name of what grew most.
    pub(crate) fn grown_part(&self, profile: &Profile) -> &'static str {
        part_name(self.growth.0, profile)
    }

    /// The finding in a plain sentence. Safe on a terminal.
    pub fn explanation(&self, profile: &Profile) -> String {
        let grew =
            |(group, ns)| format!("{} time grew by {}", part_name(group, profile), duration(ns));
        let cause = match &self.culprit {
            Some((name, ns)) if self.own_growth.1 > ns / 2 => {
                format!("{name} took {} of it, and {}", duration(*ns), grew(self.own_growth))
            }
            Some((name, ns)) => format!("{name} took {} of it", duration(*ns)),
            None => grew(self.growth),
        };
        let [own, median] = [self.own_ns, self.median_ns].map(duration);
        let usual = match self.others {
            1 => format!("{median} on the other rank"),
            _ => format!("a median of {median} on the others"),
        };
        let Self { rank, function, .. } = self;
        printable(&format!("Rank {rank} spent {own} in {function}, against {usual}: {cause}."))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ranks {
    /// The MPI ranks or, if there are none, the processes.
    pub ranks: Vec<Rank>,
    /// Most time first.
    pub spreads: Vec<Spread>,
    /// The most telling first.
    pub outliers: Vec<Outlier>,
    /// By function, for the first rank that throttled it.
    pub throttled: BTreeMap<String, Coverage>,
    /// Whether any functions come from stacks, so that their user time is sampled.
    pub has_stacks: bool,
}

impl RanksBuilder {
    pub fn with_frames(frames: Frames) -> Self {
        Self { frames, ..Self::default() }
    }

    /// All threads must use `events`, which may grow from call to call.
    pub fn add(&mut self, events: &EventTable, thread: &Thread) {
        for (id, event) in (0..).zip(events.events()).skip(self.culprit_of_event.len()) {
            let culprit = self.culprit_of(id, event);
            self.culprit_of_event.push(culprit);
        }
        self.splitter.learn(events);
        let rank = *self.rank_indices.entry(thread.node).or_insert_with(|| {
            let (host, affinity) = (load::host(thread).to_owned(), thread.affinity.clone());
            self.ranks.push(Rank { node: thread.node, host, affinity, ..Rank::default() });
            self.ranks.len() - 1
        });
        self.ranks[rank].is_mpi_rank |= thread.rank.is_some();
        let peak = &mut self.ranks[rank].peak_rss_bytes;
        *peak = thread.peak_rss_bytes.max(*peak);

        let (tree, has_stacks) = (self.frames.of(thread), thread.shown_stacks().is_some());
        self.has_stacks |= has_stacks;
        let mut own = own_costs(&tree);
        // The helper threads of an MPI library sleep through the whole run, and delay nobody.
        if thread.tree.functions.len() == 1 && thread.tid != thread.pid {
            for own in &mut own {
                *own = Cow::Owned(own.without(&blocked_part(own, events)));
            }
        }
        // So do OpenMP's workers between constructs.
        if thread.tid != thread.pid && tree.functions.iter().any(|it| it.openmp.is_some()) {
            own[0] = Cow::Owned(own[0].without(&blocked_part(&own[0], events)));
        }
        for (function, own) in own.iter().enumerate() {
            if has_stacks && own.wall_ns() == 0 {
                continue;
            }
            let label = row_label(&tree, function);
            if let Some(coverage) = Coverage::of(&tree.functions[function]) {
                self.throttled.entry(label.clone()).or_insert(coverage);
            }
            let (culprit, culprit_ns, namesakes) = self.worst_outside_culprit(own, events, thread);
            let next = self.cells.len();
            let index = *self.function_indices.entry(label).or_insert(next);
            self.cells.resize_with(next.max(index + 1), Vec::new);
            let cells = &mut self.cells[index];
            cells.resize(cells.len().max(rank + 1), RankCost::default());
            let cell = &mut cells[rank];
            cell.ran = true;
            let parts = cell.part_ns.iter_mut().zip(self.splitter.parts(own));
            for (sum, ns) in parts {
                *sum += ns;
            }
            if culprit == cell.culprit {
                cell.culprit_ns += culprit_ns;
                cell.namesakes = cell.namesakes.max(namesakes);
            } else if culprit_ns > cell.culprit_ns {
                (cell.culprit, cell.culprit_ns, cell.namesakes) = (culprit, culprit_ns, namesakes);
            }
        }
    }

    /// Ranks and threads that share a CPU preempt each other, which is not noise from outside.
    fn worst_outside_culprit(
        &mut self,
        cost: &Cost,
        events: &EventTable,
        thread: &Thread,
    ) -> (EventId, f32, u16) {
        let sibling = |event: &Event| matches!(&event.cause, Cause::Task { name, pid } if *name == thread.name || *pid == thread.pid);
        self.taken.clear();
        for &(id, amount) in cost.events() {
            if let Some(&Some(culprit)) = self.culprit_of_event.get(id as usize)
                && !events.get(id).is_some_and(sibling)
            {
                self.taken.push((culprit, amount.exclusive_ns as f32));
            }
        }
        self.taken.sort_unstable_by_key(|&(culprit, _)| culprit);
        let programs = self.taken.chunk_by(|(a, _), (b, _)| a.program == b.program);
        let sums = programs.map(|taken| {
            let processes = taken.chunk_by(|(a, _), (b, _)| a == b).count();
            let sum_ns: f32 = taken.iter().map(|&(_, ns)| ns).sum();
            (taken[0].0.process, sum_ns, processes.try_into().unwrap_or(u16::MAX))
        });
        sums.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    }

    /// Waits too brief to have a name count as none: ranks that poll and yield have plenty.
    fn culprit_of(&mut self, id: EventId, event: &Event) -> Option<Culprit> {
        if event.cause == Cause::Unnamed && Sink::of(event) == Some(Sink::CpuWait) {
            return None;
        }
        let process = *self.first_event_of_culprit.entry(culprit(event)?).or_insert(id);
        let program = task_name(event).map_or(process, |name| {
            *self.first_event_of_program.entry(name.to_owned()).or_insert(id)
        });
        Some(Culprit { program, process })
    }

    /// The N of each rank that ran a function, and the parts of its self time there.
    pub(crate) fn parts(
        &self,
        function: &str,
    ) -> impl Iterator<Item = (u32, &[f32; PART_COUNT])> + use<'_> {
        let cells = self.function_indices.get(function).map(|&index| &self.cells[index]);
        let cells = cells.into_iter().flatten().zip(&self.ranks);
        cells.filter(|(cell, _)| cell.ran).map(|(cell, rank)| (rank.node, &cell.part_ns))
    }

    pub fn finish(&mut self, events: &EventTable) -> Ranks {
        // A launcher and its helpers are no ranks, and would only skew the medians.
        let has_mpi = self.ranks.iter().any(|rank| rank.is_mpi_rank);
        let compared = |rank: &Rank| rank.is_mpi_rank || !has_mpi;
        let mut run_ns = vec![0.0; self.ranks.len()];
        for cells in &mut self.cells {
            for ((cell, rank), sum) in cells.iter_mut().zip(&self.ranks).zip(&mut run_ns) {
                cell.ran &= compared(rank);
                *sum += cell.wall_ns();
            }
        }
        let runs = run_ns.into_iter().zip(&self.ranks).filter(|(_, rank)| compared(rank));
        let least_ns = LEAST_PART_OF_RUN * lower_median(runs.map(|(ns, _)| ns));

        let mut result = Ranks::default();
        for (function, &index) in &self.function_indices {
            let cells = self.cells[index].iter().zip(&self.ranks).filter(|(cell, _)| cell.ran);
            result.compare(function, &cells.collect::<Vec<_>>(), least_ns, events);
        }
        result.spreads.sort_by(|a, b| (b.most.0, &a.function).cmp(&(a.most.0, &b.function)));
        result.outliers.sort_by_cached_key(|outlier| {
            (std::cmp::Reverse(outlier.weight()), outlier.rank.node, outlier.function.clone())
        });
        Ranks {
            ranks: self.ranks.iter().filter(|rank| compared(rank)).cloned().collect(),
            throttled: self.throttled.clone(),
            has_stacks: self.has_stacks,
            ..result
        }
    }
}

impl Ranks {
    pub fn of(profile: &Profile) -> Self {
        let mut builder = RanksBuilder::default();
        for thread in &profile.threads {
            builder.add(&profile.events, thread);
        }
        builder.finish(&profile.events)
    }

    fn compare(
        &mut self,
        function: &str,
        cells: &[(&RankCost, &Rank)],
        least_ns: f32,
        events: &EventTable,
    ) {
        let times = || cells.iter().map(|(cell, rank)| (cell.wall_ns() as u64, rank.node));
        let (Some(least), Some(most)) = (times().min(), times().max()) else { return };
        let mut sorted = Vec::from_iter(times().map(|(ns, _)| ns));
        sorted.sort_unstable();
        let median_without = |own_ns: u64| {
            let own = sorted.partition_point(|&ns| ns < own_ns);
            median_of_sorted(sorted.len() - 1, |index| sorted[index + usize::from(index >= own)])
        };
        let median_of = |figure: &dyn Fn(&RankCost) -> f32| {
            lower_median(cells.iter().map(|(cell, _)| figure(cell)))
        };
        let median_ns = median_of(&RankCost::wall_ns);
        let threshold_of = |figure: &dyn Fn(&RankCost) -> f32| {
            let middle = median_of(figure);
            let deviation = median_of(&|cell| (figure(cell) - middle).abs());
            middle + least_ns.max(LEAST_EXCESS * median_ns).max(LEAST_DEVIATIONS * deviation)
        };
        let (slow_ns, noisy_ns) =
            (threshold_of(&RankCost::wall_ns), threshold_of(&|cell| cell.culprit_ns));
        let part_medians: [f32; PART_COUNT] =
            std::array::from_fn(|part| median_of(&|cell| cell.part_ns[part]));
        let function = function.to_owned();

        for &(cell, rank) in cells {
            let noisy = cell.culprit_ns > noisy_ns;
            if noisy || cell.wall_ns() > slow_ns {
                let groups = [None].into_iter().chain(Group::PARTS.map(Some));
                let growths =
                    cell.part_ns.iter().zip(part_medians).map(|(ns, median)| (ns - median) as u64);
                let growths = groups.zip(growths);
                let own_growths = growths
                    .clone()
                    .filter(|(group, _)| group.is_none_or(|group| !TAKEN_GROUPS.contains(&group)));
                let named = events.get(cell.culprit).filter(|_| noisy).and_then(|event| {
                    match task_name(event) {
                        Some(name) if cell.namesakes > 1 => {
                            Some(format!("{name} ({} processes)", cell.namesakes))
                        }
                        _ => culprit(event),
                    }
                });
                self.outliers.push(Outlier {
                    rank: rank.clone(),
                    function: function.clone(),
                    own_ns: cell.wall_ns() as u64,
                    median_ns: median_without(cell.wall_ns() as u64).unwrap_or(0),
                    others: cells.len() - 1,
                    growth: growths.max_by_key(|growth| growth.1).unwrap_or_default(),
                    own_growth: own_growths.max_by_key(|growth| growth.1).unwrap_or_default(),
                    culprit: named.map(|name| (name, cell.culprit_ns as u64)),
                });
            }
        }
        let median_ns = median_of_sorted(sorted.len(), |index| sorted[index]).unwrap_or(0);
        self.spreads.push(Spread { function, ranks: cells.len(), median_ns, least, most });
    }
}

fn part_name(group: Option<Group>, profile: &Profile) -> &'static str {
    group.map_or(Remainder::of(profile.run.measured).name(), Group::name)
}

fn task_name(event: &Event) -> Option<&str> {
    match &event.cause {
        Cause::Task { name, .. } if !name.is_empty() => Some(name),
        _ => None,
    }
}

/// What ranks are judged by, so that the slower of two can be an outlier. It is never shown.
fn lower_median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.collect();
    match values.len() {
        0 => 0.0,
        length => *values.select_nth_unstable_by((length - 1) / 2, f32::total_cmp).1,
    }
}
