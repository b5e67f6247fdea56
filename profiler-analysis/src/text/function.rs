//! One function: its callers, callees, kernel routines and slowest calls.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::{Origin, SlowCall};
use ktau_core::model::tree::Step;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration, percent};

use super::split::Split;
use super::{Page, Report, Table, left_out};
use crate::figures::{marked_time, wall_time};
use crate::names::{kind_name, source_place, timestamp};
use crate::sink::breakdown_text;

const SLOW_CALLS_SHOWN: usize = 5;
const FRAMES_SHOWN: usize = 8;

/// Calls and their cost, by the function at the other end. Calls that all lie within another of
/// the same function have no cost of their own.
type Edges = BTreeMap<usize, (u64, Option<Cost>)>;

impl Report<'_> {
    pub(super) fn function(self, page: &mut Page, index: usize) {
        let Self { profile, totals, order } = self;
        let (function, row) = (&totals.tree.functions[index], &totals.flat[index]);
        page.blank();
        page.title(&self.marked_label(index));
        let threads = counted(totals.across[index].threads, "thread");
        let mut facts = match function.origin {
            Origin::Calls => vec![
                format!("{} in {threads}", counted(row.calls, "call")),
                format!(
                    "{} {}",
                    if function.probed { "probed" } else { "linked" },
                    kind_name(function)
                ),
            ],
            Origin::Frame | Origin::InlinedFrame => vec![
                format!("on the stacks of {threads}"),
                format!(
                    "{}, {} of them its own",
                    counted(row.total.samples, "sample"),
                    count(row.own.samples)
                ),
            ],
        };
        if function.is_frame() && profile.run.samples_kernel() {
            facts.push(format!("{} of them in the kernel", count(row.total.kernel_samples)));
        }
        facts.extend((function.origin == Origin::InlinedFrame).then(|| "inlined".to_owned()));
        facts.extend(source_place(function).map(|place| format!("at {place}")));
        facts.extend((!function.object.is_empty()).then(|| format!("in {}", function.object)));
        facts.extend(
            (!function.labels.is_empty())
                .then(|| format!("labelled {}", function.labels.join(", "))),
        );
        if function.durations.range_ns.is_some() {
            facts.push(format!("first called after {}", duration(function.first_call_ns)));
            facts.push(format!("longest gap before a call {}", duration(function.longest_gap_ns)));
        }
        page.paragraph(&printable(&facts.join("; ")));

        let split = Split::new(profile, &row.total, page, 0);
        let mut table = Table::new(split.headers(&["time"], ""));
        let divisor = order.divisor(row.calls);
        for (name, cost) in
            [("total", &row.total), ("self", &row.own), ("callees", &row.total.without(&row.own))]
        {
            table.row(
                [wall_time(cost, divisor)].into_iter().chain(split.cells(cost, divisor)),
                name,
            );
        }
        page.table(if order.per_call { "Time per call" } else { "Time" }, table);
        split.explain(page);
        self.latency_table(page, &[index]);
        if function.hidden_callees.is_none() {
            let (callers, callees) = self.edges(index);
            let neighbours: BTreeSet<usize> =
                callers.keys().chain(callees.keys()).copied().collect();
            self.edge_table(page, "Callers", callers, &row.total);
            self.edge_table(page, "Callees", callees, &row.total);
            self.explain_throttling(page, neighbours.into_iter().filter(|&other| other != index));
        }
        // The system calls of a frame are made by its callees in libc.
        let (cost, extent) = if order.inclusive || function.is_frame() {
            (&row.total, "with")
        } else {
            (&row.own, "without")
        };
        self.top_routines(page, cost, &format!("Kernel routines, {extent} callees"), usize::MAX);
        self.waits_in(page, index);
        self.function_annotations(page, &[index]);
        let kept = &totals.across[index].slowest;
        self.slow_calls(page, kept.iter().map(|(call, thread)| (call, &**thread)).collect());
    }

    /// Under recursion, the callers' times add up to the total, and the callees' to the total
    /// less self time: each instant is charged at the outermost call, or the innermost.
    fn edges(self, function: usize) -> (Edges, Edges) {
        let tree = &self.totals.tree;
        let totals = tree.node_totals();
        let (mut callers, mut callees) = (Edges::new(), Edges::new());
        let add = |edges: &mut Edges, other: usize, calls: u64, cost: Option<&Cost>| {
            let (sum_calls, sum) = edges.entry(other).or_default();
            *sum_calls = sum_calls.saturating_add(calls);
            if let Some(cost) = cost {
                *sum.get_or_insert_default() += cost;
            }
        };
        // For each node on the path, the callee that its time goes to, if it is below `function`.
        let mut path: Vec<Option<usize>> = Vec::new();
        for step in tree.walk() {
            let Step::Enter(index) = step else {
                path.pop();
                continue;
            };
            let node = &tree.nodes[index];
            let (this, caller) =
                (node.function as usize, tree.nodes[node.parent as usize].function as usize);
            let above = path.last().copied().flatten();
            let callee = if this == function || caller == function { Some(this) } else { above };
            if this == function {
                add(&mut callers, caller, node.calls, above.is_none().then_some(&totals[index]));
            }
            let calls = if caller == function { node.calls } else { 0 };
            match callee {
                Some(callee) if callee != function => {
                    add(&mut callees, callee, calls, Some(&node.own))
                }
                _ if calls > 0 => add(&mut callees, function, calls, None),
                _ => {}
            }
            path.push(callee);
        }
        (callers, callees)
    }

    fn edge_table(self, page: &mut Page, heading: &str, edges: Edges, total: &Cost) {
        let mut edges: Vec<_> = edges.into_iter().collect();
        edges.sort_by_cached_key(|(_, (_, cost))| Reverse(cost.as_ref().map(Cost::wall_ns)));
        let rows = edges.into_iter().map(|(other, (calls, cost))| {
            let ns = cost.as_ref().map_or(0, Cost::wall_ns);
            let mut cells = vec![if calls > 0 { count(calls) } else { String::new() }];
            cells.extend(match cost {
                Some(cost) => [
                    marked_time(ns, self.order.divisor(calls), &cost),
                    percent(ns, total.wall_ns()),
                ],
                None => ["recursive".to_owned(), String::new()],
            });
            (cells, self.label(other))
        });
        self.order.table(page, heading, &["calls", "time", "share", "function"], rows);
    }

    /// Each call with its time of day, thread, call path and where its time went.
    pub(super) fn slow_calls(self, page: &mut Page, calls: Vec<(&SlowCall, &str)>) {
        let shown = self.order.top.map_or(usize::MAX, |top| top.min(SLOW_CALLS_SHOWN));
        if !calls.is_empty() {
            page.blank();
            page.title("Slowest calls");
        }
        let tree = &self.totals.tree;
        for &(call, thread) in calls.iter().take(shown) {
            let frames = tree.path_up(call.node as usize).take(FRAMES_SHOWN + 1);
            let mut frames: Vec<_> =
                frames.map(|node| self.totals.label(tree.nodes[node].function as usize)).collect();
            for frame in frames.iter_mut().skip(FRAMES_SHOWN) {
                *frame = "...".to_owned();
            }
            frames.reverse();
            let wall_ns = call.cost.wall_ns();
            page.paragraph(&format!(
                "{} at {} in {thread}",
                duration(wall_ns),
                timestamp(call.started_unix_ns)
            ));
            page.paragraph(&format!("    {}", frames.join(" > ")));
            if self.profile.run.measured.contains(Group::Kernel) {
                page.paragraph(&format!(
                    "    {}",
                    breakdown_text(&call.cost, self.profile, usize::MAX)
                ));
            }
            self.waits_of_calls(page, self.totals.waits.of_call(call));
        }
        left_out(page, calls.len(), shown, "call", "--top 0");
    }
}
