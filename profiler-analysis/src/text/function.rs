//! One function: its callers, callees, kernel routines and slowest calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::profile::SlowCall;
use ktau_core::text::printable;
use ktau_core::tree::Step;
use ktau_core::units::{count, counted, duration, percent};

use super::split::Split;
use super::{Page, Report, Table, left_out};
use crate::figures::time;
use crate::names::{kind_name, timestamp};
use crate::sink::breakdown;

const SLOW_CALLS_SHOWN: usize = 5;
const FRAMES_SHOWN: usize = 8;

/// Calls and nanoseconds, by the function at the other end.
type Edges = BTreeMap<usize, (u64, u64)>;

impl Report<'_> {
    pub(super) fn function(self, page: &mut Page, index: usize) {
        let Self { profile, totals, order } = self;
        let (function, row) = (&totals.tree.functions[index], &totals.flat[index]);
        page.blank();
        page.title(&self.marked_label(index));
        let mut facts = vec![
            format!(
                "{} in {}",
                counted(row.calls, "call"),
                counted(totals.across[index].threads, "thread")
            ),
            format!(
                "{} {}",
                if function.probed { "probed" } else { "linked" },
                kind_name(function.kind)
            ),
        ];
        facts.extend(
            (!function.file.is_empty()).then(|| format!("at {}:{}", function.file, function.line)),
        );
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
                [time(cost.wall_ns(), divisor)].into_iter().chain(split.cells(cost, divisor)),
                name,
            );
        }
        page.table(if order.per_call { "Time per call" } else { "Time" }, table);
        split.explain(page);
        self.latency_table(page, &[index]);
        if function.hidden_callees.is_none() {
            let (callers, callees) = self.edges(index);
            self.edge_table(page, "Callers", callers, &row.total);
            self.edge_table(page, "Callees", callees, &row.total);
        }
        let (cost, extent) =
            if order.inclusive { (&row.total, "with") } else { (&row.own, "without") };
        self.top_routines(page, cost, &format!("Kernel routines, {extent} callees"), usize::MAX);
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
        let add = |edges: &mut Edges, other: usize, calls: u64, ns: u64| {
            let sum = edges.entry(other).or_default();
            *sum = (sum.0.saturating_add(calls), sum.1.saturating_add(ns));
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
                add(
                    &mut callers,
                    caller,
                    node.calls,
                    if above.is_none() { totals[index].wall_ns() } else { 0 },
                );
            }
            let calls = if caller == function { node.calls } else { 0 };
            match callee {
                Some(callee) if callee != function => {
                    add(&mut callees, callee, calls, node.own.wall_ns())
                }
                _ if calls > 0 => add(&mut callees, function, calls, 0),
                _ => {}
            }
            path.push(callee);
        }
        (callers, callees)
    }

    fn edge_table(self, page: &mut Page, heading: &str, edges: Edges, total: &Cost) {
        let mut edges: Vec<_> = edges.into_iter().collect();
        edges.sort_by_key(|&(_, (_, ns))| Reverse(ns));
        let rows = edges.into_iter().map(|(other, (calls, ns))| {
            let cells = vec![
                count(calls),
                time(ns, self.order.divisor(calls)),
                percent(ns, total.wall_ns()),
            ];
            (cells, self.totals.label(other))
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
            frames.iter_mut().skip(FRAMES_SHOWN).for_each(|frame| *frame = "...".to_owned());
            frames.reverse();
            let wall_ns = call.cost.wall_ns();
            page.paragraph(&format!(
                "{} at {} in {thread}",
                duration(wall_ns),
                timestamp(call.started_unix_ns)
            ));
            page.paragraph(&format!("    {}", frames.join(" > ")));
            if self.profile.run.measured.contains(Group::Kernel) {
                let parts = breakdown(&call.cost, &self.profile.events).into_iter();
                let parts: Vec<_> =
                    parts.map(|(name, ns)| format!("{} {name}", duration(ns))).collect();
                page.paragraph(&format!("    {}", parts.join(", ")));
            }
        }
        left_out(page, calls.len(), shown, "call", "--top 0");
    }
}
