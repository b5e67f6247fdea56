//! The sum of a set of threads, in memory that does not grow with their call trees.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ktau_core::annotations::Annotations;
use ktau_core::cost::Cost;
use ktau_core::profile::{
    AllocationSite, CallTree, LabelTotal, Profile, Role, SlowCall, Thread, UserEvent,
};
use ktau_core::roster::add_counts;
use ktau_core::tree::{FlatRow, TreeBuilder};

use crate::load::{self, Source};
use crate::names::{row_label, thread_label};

/// The slowest calls of a function that are kept over all threads, unless one thread kept more.
pub(crate) const KEPT_CALLS: usize = ktau_core::tree::MOST_SLOWEST as usize;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub tree: CallTree,
    /// A row for each function of the tree.
    pub flat: Vec<FlatRow>,
    /// Likewise.
    pub across: Vec<Across>,
    pub threads: Vec<ThreadRow>,
    /// By N and C.
    pub processes: BTreeSet<(u32, u32)>,
    pub hosts: BTreeSet<String>,
    pub ktau_ns: u64,
    /// The losses that befell these threads, as opposed to the run as a whole.
    pub losses: BTreeMap<String, u64>,
    /// These three are in the order of their names.
    pub labels: Vec<LabelTotal>,
    pub user_events: Vec<UserEvent>,
    pub allocation_sites: Vec<AllocationSite>,
}

#[derive(Clone, Debug)]
pub struct ThreadRow {
    pub label: Arc<str>,
    pub role: Role,
    pub partial: bool,
    pub total: Cost,
}

/// A function across the threads that ran it.
#[derive(Clone, Debug, Default)]
pub struct Across {
    pub threads: u64,
    /// The least and the most in one thread; see [`TotalsBuilder::with_ranges`].
    pub own_range_ns: Option<(u64, u64)>,
    pub total_range_ns: Option<(u64, u64)>,
    /// The kinds of loss that befell those threads.
    pub losses: BTreeSet<String>,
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

    /// All threads must use one event table.
    pub fn add(&mut self, thread: &Thread) {
        let label: Arc<str> = thread_label(thread).into();
        self.add_functions(thread, &label);
        let totals = &mut self.totals;
        let (role, partial, total) = (thread.role, thread.partial, thread.tree.total());
        totals.threads.push(ThreadRow { label, role, partial, total });
        totals.processes.insert((thread.node, thread.context));
        totals.hosts.insert(load::host(thread).to_owned());
        totals.ktau_ns = totals.ktau_ns.saturating_add(thread.ktau_ns);
        add_counts(&mut totals.losses, thread.losses.iter().map(|(kind, &times)| (kind, times)));
        self.annotations.add_thread(thread);
    }

    fn add_functions(&mut self, thread: &Thread, label: &Arc<str>) {
        let (functions, nodes) = self.tree.add_and_map(&thread.tree, 0);
        self.totals.across.resize_with(self.tree.tree().functions.len(), Across::default);
        for (function, &index) in thread.tree.functions.iter().zip(&functions) {
            let across = &mut self.totals.across[index as usize];
            across.threads += 1;
            across.losses.extend(thread.losses.keys().cloned());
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
            for (row, &index) in thread.tree.flat().iter().zip(&functions) {
                let across = &mut self.totals.across[index as usize];
                widen(&mut across.own_range_ns, row.own.wall_ns());
                widen(&mut across.total_range_ns, row.total.wall_ns());
            }
        }
    }

    pub fn finish(self) -> Totals {
        let (tree, mut totals) = (self.tree.finish(), self.totals);
        totals.across.resize_with(tree.functions.len(), Across::default);
        totals.across.iter_mut().for_each(|across| across.trim(self.most_kept));
        let Thread { labels, user_events, allocation_sites, .. } =
            self.annotations.given_to(Thread::default());
        Totals { flat: tree.flat(), tree, labels, user_events, allocation_sites, ..totals }
    }
}

fn widen(range: &mut Option<(u64, u64)>, value: u64) {
    let (least, most) = range.unwrap_or((value, value));
    *range = Some((least.min(value), most.max(value)));
}

impl Totals {
    pub fn of<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Self {
        let mut builder = TotalsBuilder::default();
        threads.into_iter().for_each(|thread| builder.add(thread));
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

    pub fn label(&self, function: usize) -> String {
        row_label(&self.tree, function)
    }
}
