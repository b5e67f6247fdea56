//! The sum of a set of threads, in memory that does not grow with their call trees.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use ktau_core::model::annotations::Annotations;
use ktau_core::model::cost::Cost;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::losses::Losses;
use ktau_core::model::profile::{
    AllocationSite, CallTree, Function, LabelTotal, Profile, Role, SlowCall, Thread, UserEvent,
};
use ktau_core::model::stacks::Unwinding;
use ktau_core::model::tree::{FlatRow, TreeBuilder};
use ktau_core::text::printable;

use crate::coverage::Coverage;
use crate::idle::{Idle, IdleShares};
use crate::load::{self, Source};
use crate::names::{row_label, thread_label};
use crate::parallel::Parallel;
use crate::times::Times;
use crate::waits::{WaitTotals, idle_ns};

/// The slowest calls of a function that are kept over all threads, unless one thread kept more.
pub(crate) const KEPT_CALLS: usize = ktau_core::model::tree::MOST_SLOWEST as usize;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Of the threads' functions, and of the stacks of those that have none.
    pub tree: CallTree,
    /// Which frames of those stacks it has.
    pub frames: Frames,
    /// Of those stacks.
    pub unwinding: Unwinding,
    /// A row for each function of the tree.
    pub flat: Vec<FlatRow>,
    /// Likewise.
    pub across: Vec<Across>,
    pub threads: Vec<ThreadRow>,
    /// By N and C.
    pub processes: BTreeSet<(u32, u32)>,
    pub pids: HashSet<u32>,
    pub hosts: BTreeSet<String>,
    pub ktau_ns: u64,
    /// The losses of these threads, as opposed to the run as a whole.
    pub losses: Losses,
    /// These three are in the order of their names.
    pub labels: Vec<LabelTotal>,
    pub user_events: Vec<UserEvent>,
    pub allocation_sites: Vec<AllocationSite>,
    pub waits: WaitTotals,
    pub parallel: Parallel,
    /// The objects that tell functions of one name apart, by function.
    qualifiers: HashMap<usize, String>,
    idle_shares: IdleShares,
    idle: OnceLock<Idle>,
}

#[derive(Clone, Debug)]
pub struct ThreadRow {
    pub label: Arc<str>,
    pub role: Role,
    pub partial: bool,
    pub total: Cost,
    /// Of its counted functions.
    pub calls: u64,
    /// `None` if its waits were not recorded.
    pub idle_ns: Option<u64>,
}

/// A function across the threads that ran it.
#[derive(Clone, Debug, Default)]
pub struct Across {
    pub threads: u64,
    /// The least and the most in one thread; see [`TotalsBuilder::with_ranges`].
    pub own_range_ns: Option<(u64, u64)>,
    pub total_range_ns: Option<(u64, u64)>,
    /// The losses of those threads.
    pub losses: Losses,
    /// Slowest first, each with its thread's label. No slower call is missing.
    pub slowest: Vec<(SlowCall, Arc<str>)>,
    /// Some thread did not keep calls that may have taken up to this long.
    unkept_ns: u64,
}

impl Across {
    fn trim(&mut self, most: usize) {
        self.slowest.retain(|(call, _)| call.cost.wall_ns() >= self.unkept_ns);
        self.slowest.sort_by_cached_key(|(call, _)| Reverse(call.cost.wall_ns()));
        self.slowest.truncate(most);
    }
}

#[derive(Default)]
pub struct TotalsBuilder {
    tree: TreeBuilder,
    annotations: Annotations,
    totals: Totals,
    most_kept: usize,
    ranges: bool,
}

impl TotalsBuilder {
    /// Also finds each function's least and most time in a thread, which takes about as long again.
    pub fn with_ranges(ranges: bool) -> Self {
        Self { ranges, ..Self::default() }
    }

    #[must_use]
    pub fn with_frames(mut self, frames: Frames) -> Self {
        self.totals.frames = frames;
        self
    }

    /// Forgets the threads so far.
    pub(crate) fn clear(&mut self) {
        *self = Self::with_ranges(self.ranges).with_frames(self.totals.frames);
    }

    /// All threads must use one event table.
    pub fn add(&mut self, thread: &Thread) {
        let label: Arc<str> = thread_label(thread).into();
        self.add_functions(thread, &label);
        let totals = &mut self.totals;
        totals.waits.add(thread, &label);
        let kept = || totals.across.iter().flat_map(|across| &across.slowest);
        if thread.waits.as_ref().is_some_and(|waits| !waits.of_calls.is_empty()) {
            totals.waits.keep_calls(kept().count(), kept().map(|(call, _)| call));
        }
        let (role, partial, total) = (thread.role, thread.partial, thread.tree.total());
        let calls = thread.tree.nodes[1..].iter().map(|it| it.calls).fold(0, u64::saturating_add);
        let idle_ns = thread.waits.as_ref().map(|waits| idle_ns(&waits.rows));
        totals.threads.push(ThreadRow { label, role, partial, total, calls, idle_ns });
        totals.idle_shares.add(thread);
        totals.pids.extend(Some(thread.pid).filter(|&pid| pid != 0));
        totals.processes.insert((thread.node, thread.context));
        totals.hosts.extend(Some(load::host(thread).to_owned()).filter(|host| !host.is_empty()));
        totals.ktau_ns = totals.ktau_ns.saturating_add(thread.ktau_ns);
        totals.losses += &thread.losses;
        totals.parallel.add(thread);
        if let Some(stacks) = thread.shown_stacks() {
            totals.unwinding += stacks.unwinding;
        }
        self.annotations.add_thread(thread);
    }

    fn add_functions(&mut self, thread: &Thread, label: &Arc<str>) {
        let tree = self.totals.frames.of(thread);
        let (functions, nodes) = self.tree.add_and_map(&tree, 0);
        self.totals.across.resize_with(self.tree.tree().functions.len(), Across::default);
        for (function, &index) in tree.functions.iter().zip(&functions) {
            let across = &mut self.totals.across[index as usize];
            across.threads += 1;
            across.losses += &thread.losses;
            let Some(last) = function.slowest.last() else { continue };
            if function.durations.count() > function.slowest.len() as u64 {
                across.unkept_ns = across.unkept_ns.max(last.cost.wall_ns());
            }
            let candidates =
                function.slowest.iter().filter(|call| call.cost.wall_ns() >= across.unkept_ns);
            across.slowest.extend(candidates.map(|call| {
                (SlowCall { node: nodes[call.node as usize], ..call.clone() }, label.clone())
            }));
            self.most_kept = self.most_kept.max(function.slowest.len()).max(KEPT_CALLS);
            if across.slowest.len() > 2 * self.most_kept {
                across.trim(self.most_kept);
            }
        }
        if self.ranges {
            for (row, &index) in tree.flat().iter().zip(&functions) {
                let across = &mut self.totals.across[index as usize];
                widen(&mut across.own_range_ns, row.own.wall_ns());
                widen(&mut across.total_range_ns, row.total.wall_ns());
            }
        }
    }

    pub fn finish(self) -> Totals {
        let (tree, mut totals) = (self.tree.finish(), self.totals);
        totals.across.resize_with(tree.functions.len(), Across::default);
        for across in &mut totals.across {
            across.trim(self.most_kept);
        }
        let Thread { labels, user_events, allocation_sites, .. } =
            self.annotations.given_to(Thread::default());
        totals.waits.merge();
        totals.qualifiers = qualifiers(&tree);
        Totals { flat: tree.flat(), tree, labels, user_events, allocation_sites, ..totals }
    }
}

fn qualifiers(tree: &CallTree) -> HashMap<usize, String> {
    let with_object = |function: &Function| !function.object.is_empty();
    if !tree.functions.iter().any(with_object) {
        return HashMap::new();
    }
    // How many functions have a name, and how many have it in objects of one name.
    let mut namesakes: HashMap<(&str, Option<&str>), usize> = HashMap::new();
    for function in &tree.functions {
        for object in [None, Some(function.object_name())] {
            *namesakes.entry((&function.name, object)).or_default() += 1;
        }
    }
    let qualifier = |(index, function): (usize, &Function)| {
        let is_shared = |object| namesakes[&(function.name.as_str(), object)] > 1;
        let short = function.object_name();
        let object = if is_shared(Some(short)) { &function.object } else { short };
        (with_object(function) && is_shared(None)).then(|| (index, printable(object)))
    };
    tree.functions.iter().enumerate().filter_map(qualifier).collect()
}

fn widen(range: &mut Option<(u64, u64)>, value: u64) {
    let (least, most) = range.unwrap_or((value, value));
    *range = Some((least.min(value), most.max(value)));
}

impl Totals {
    pub fn of<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Self {
        let mut builder = TotalsBuilder::default();
        for thread in threads {
            builder.add(thread);
        }
        builder.finish()
    }

    /// The run without its threads, and their sum.
    pub fn read(
        source: &Source,
        mut builder: TotalsBuilder,
    ) -> Result<(Profile, Self), load::Error> {
        let profile = source.for_each_thread(|_, thread| builder.add(&thread))?;
        Ok((profile, builder.finish()))
    }

    /// Everything that the threads did.
    pub fn whole(&self) -> &Cost {
        &self.flat[0].total
    }

    /// The same, by what they were doing.
    pub fn times(&self, profile: &Profile) -> Times {
        Times::of(self.whole(), self.waits.idle_ns(), &profile.events)
    }

    pub fn idle(&self, profile: &Profile) -> &Idle {
        self.idle.get_or_init(|| self.idle_shares.in_tree(&self.tree, &profile.events))
    }

    /// The name of a function's row, with its object if another function has that name.
    pub fn label(&self, function: usize) -> String {
        match self.qualifiers.get(&function) {
            Some(object) => format!("{} ({object})", row_label(&self.tree, function)),
            None => row_label(&self.tree, function),
        }
    }

    pub fn is_frame(&self, function: usize) -> bool {
        self.tree.functions[function].is_frame()
    }

    /// `None` for the root, and for a frame of the stacks.
    pub fn calls(&self, function: usize) -> Option<u64> {
        (function != 0 && !self.is_frame(function)).then_some(self.flat[function].calls)
    }

    pub fn has_frames(&self) -> bool {
        self.tree.functions.iter().any(Function::is_frame)
    }

    /// Whether there are functions, and all of them come from stacks.
    pub fn has_only_frames(&self) -> bool {
        self.has_frames() && self.tree.functions[1..].iter().all(Function::is_frame)
    }

    /// The next step for a reader who wants the calls of a frame.
    pub fn how_to_count(&self) -> &'static str {
        let is_go =
            |function: &Function| matches!(&*function.name, "runtime.goexit" | "runtime.main");
        match self.tree.functions.iter().any(is_go) {
            true => {
                "those of a Go program cannot be counted, but `--waits F` has their longest waits"
            }
            false => "profile with `--probe FUNCTION` to count them",
        }
    }

    /// Whether a function gets a row. An excluded one and a hidden library frame have no figures.
    pub fn is_listed(&self, function: usize) -> bool {
        let row = &self.flat[function];
        match self.is_frame(function) {
            true => row.total.wall_ns() > 0 || !row.total.events().is_empty(),
            false => !row.is_only_skipped(&self.tree.functions[function]),
        }
    }

    /// The throttled ones among `functions`.
    pub fn throttled(
        &self,
        functions: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Coverage)> {
        let with_coverage = |index| Some((index, Coverage::of(&self.tree.functions[index])?));
        functions.into_iter().filter_map(with_coverage)
    }
}
