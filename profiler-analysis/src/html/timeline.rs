//! The columns of a history's timeline. Each is a [`Period`], and the page adds up those of a window.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use ktau_core::model::cost::Cost;
use ktau_core::model::profile::Profile;
use ktau_core::model::tree::Identity;
use serde::Serialize;

use super::leaves::{Leaves, Packer};
use super::paths::{Paths, children};
use super::period::{NodeCost, Period};
use crate::history::{History, Moment, Window};
use crate::load::{self, Source};
use crate::overview::{Overview, OverviewBuilder};
use crate::totals::{Totals, TotalsBuilder};

/// These three bound what a history adds to the page, however long it is.
const MOST_COLUMNS: usize = 60;
const MOST_NUMBERS: usize = 1_000_000;
const MOST_HOLDUPS: usize = 5;
/// Idle time counts one part in this many towards keeping a call path.
const IDLE_PART: u64 = 100;

/// The function that has the call paths for which a column has no room.
pub(super) const SMALLER_PATHS: &str = "[smaller call paths]";

#[derive(Serialize)]
pub(super) struct Column {
    /// Unix times in milliseconds.
    from: u64,
    to: u64,
    #[serde(flatten)]
    period: Period,
}

/// Puts the columns' costs on the call paths of the whole history.
pub(super) struct TimelineBuilder<'a> {
    whole: &'a Overview,
    functions: HashMap<Identity, usize>,
    children: HashMap<(u32, u32), u32>,
    leaves: &'a mut Leaves,
    paths: &'a mut Paths,
}

impl<'a> TimelineBuilder<'a> {
    pub fn new(whole: &'a Overview, leaves: &'a mut Leaves, paths: &'a mut Paths) -> Self {
        let tree = &whole.totals.tree;
        let functions = tree.functions.iter().map(|it| it.identity()).zip(0..).skip(1).collect();
        Self { whole, functions, children: children(tree), leaves, paths }
    }

    /// The columns, and whether they add up to the whole. They may not if ktaud is still joining
    /// intervals.
    pub fn read(
        mut self,
        source: &Source,
        history: &History,
    ) -> Result<(Vec<Column>, bool), load::Error> {
        let (ranges, mut columns, mut wall_ns) = (column_ranges(history), Vec::new(), 0_u64);
        for unix_ns in &ranges {
            let [from, to] = [unix_ns.start, unix_ns.end].map(|ns| Some(Moment::Unix(ns)));
            let mut builder = OverviewBuilder::new(TotalsBuilder::default(), usize::MAX);
            let part = source.within(&Window { from, to, last_ns: None })?;
            let profile = match part.for_each_thread(|run, thread| {
                if thread.rank.is_some() || self.whole.rank_count == 0 {
                    builder.add(&run.events, &thread);
                }
            }) {
                Err(load::Error::NoThreadSelected) => Profile::default(),
                profile => profile?,
            };
            let overview = builder.finish(&profile.events);
            wall_ns = wall_ns.saturating_add(overview.totals.whole().wall_ns());
            let period = self.period(&profile, &overview, MOST_NUMBERS / ranges.len());
            columns.push(Column {
                from: unix_ns.start / 1_000_000,
                to: unix_ns.end / 1_000_000,
                period,
            });
        }
        Ok((columns, wall_ns == self.whole.totals.whole().wall_ns()))
    }

    fn period(&mut self, profile: &Profile, overview: &Overview, most_numbers: usize) -> Period {
        let totals = &overview.totals;
        let others = totals.tree.functions[1..].iter();
        let others = others.map(|function| self.functions.get(&function.identity()).copied());
        let functions = Vec::from_iter([Some(0)].into_iter().chain(others));
        let (packer, order) =
            (self.leaves.packer(&profile.events), heaviest_first(profile, totals));
        let mut kept = order.len();
        let (costs, smaller) = loop {
            let (costs, smaller) =
                self.costs((profile, totals), &functions, &order[..kept], &packer);
            let numbers: usize = costs.iter().chain(&smaller).map(|it| it.2.len() + 2).sum();
            if numbers <= most_numbers || kept == 0 {
                break (costs, smaller);
            }
            kept /= 2;
        };
        let smaller =
            smaller.into_iter().map(|(parent, _, cost)| (self.smaller_under(parent), 0, cost));
        let costs = costs.into_iter().chain(smaller).collect();
        Period::new((profile, overview), &functions, costs, MOST_HOLDUPS)
    }

    /// The costs of the `kept` nodes, and those of the others by the nearest kept one above them.
    fn costs(
        &self,
        (profile, totals): (&Profile, &Totals),
        functions: &[Option<usize>],
        kept: &[usize],
        packer: &Packer,
    ) -> (Vec<NodeCost>, Vec<NodeCost>) {
        let (nodes, idle) = (&totals.tree.nodes, totals.idle(profile));
        let mut is_kept = vec![false; nodes.len()];
        kept.iter().for_each(|&node| is_kept[node] = true);
        // For each node so far, the page's node for it or else for the nearest one above it.
        let mut places: Vec<Result<u32, u32>> = Vec::new();
        let (mut costs, mut smaller) = (Vec::new(), BTreeMap::<u32, [Cost; 2]>::new());
        for (index, node) in nodes.iter().enumerate() {
            let place = places.get(node.parent as usize).map_or(Ok(0), |&above| {
                let (above, function) = (above?, functions[node.function as usize]);
                let key = function.filter(|_| is_kept[index]).map(|it| (above, it as u32));
                key.and_then(|key| self.children.get(&key).copied()).ok_or(above)
            });
            places.push(place);
            match place {
                _ if node.calls == 0 && node.own == Cost::default() => {}
                Ok(place) => {
                    costs.push((place, node.calls, packer.packed(&node.own, idle.of_node(index))))
                }
                Err(above) => {
                    let [all, of_idle] = smaller.entry(above).or_default();
                    *all += &node.own;
                    *of_idle += idle.of_node(index);
                }
            }
        }
        let packed =
            |(above, [all, idle]): (u32, [Cost; 2])| (above, 0, packer.packed(&all, &idle));
        (costs, smaller.into_iter().map(packed).collect())
    }

    /// The page has the function [`SMALLER_PATHS`] after those of the whole history.
    fn smaller_under(&mut self, parent: u32) -> u32 {
        let function = self.whole.totals.tree.functions.len() as u32;
        *self
            .children
            .entry((parent, function))
            .or_insert_with(|| self.paths.push(parent, function))
    }
}

/// The nodes but the root. None weighs more than its parent and the sort is stable, so parents
/// come first.
fn heaviest_first(profile: &Profile, totals: &Totals) -> Vec<usize> {
    let (costs, idle_ns) = (totals.tree.node_totals(), totals.idle(profile).node_totals_ns());
    let mut order = Vec::from_iter(1..costs.len());
    order.sort_by_cached_key(|&node| {
        let idle_ns = idle_ns.get(node).copied().unwrap_or(0);
        Reverse(costs[node].wall_ns().saturating_sub(idle_ns - idle_ns / IDLE_PART))
    });
    order
}

/// Stretches that do not overlap, and hold the middles of about equally many intervals.
fn column_ranges(history: &History) -> Vec<Range<u64>> {
    let middle = |it: &Range<u64>| it.start.midpoint(it.end);
    let mut times = Vec::from_iter(history.intervals().iter().map(|it| it.unix_ns.clone()));
    times.sort_by_key(middle);
    let mut ranges: Vec<Range<u64>> = Vec::new();
    let each = times.len().div_ceil(MOST_COLUMNS);
    let mut room = 0;
    for interval in times {
        let end = interval.end.max(middle(&interval).saturating_add(1));
        match ranges.last_mut() {
            // Another host's interval of the same time.
            Some(last) if last.contains(&middle(&interval)) => {}
            Some(last) if room > 0 => (last.end, room) = (end, room - 1),
            last => {
                let start = last.map_or(0, |last| last.end).max(interval.start);
                ranges.push(start..end);
                room = each - 1;
            }
        }
    }
    ranges
}
