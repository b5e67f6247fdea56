//! The call tree, most time first, with the kernel's groups as leaves.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, percent};

use super::branches::Branches;
use super::{Page, Report, Table, left_out};
use crate::figures::{time, wall_time};

/// A group with less than this part of its function's total gets no line, unless all are wanted.
const SMALLEST_LEAF: u64 = 1000;

enum Item {
    Path(usize),
    /// A group under a function: its calls and exclusive time, and its largest routines.
    Leaf(u64, u64, String),
    /// Callees and groups that are not shown: how many, and their time.
    Rest(u64, u64),
}

/// By node, with callees.
#[derive(Clone, Copy)]
struct PathTimes<'a> {
    wall_ns: &'a [u64],
    idle_ns: &'a [u64],
}

impl PathTimes<'_> {
    fn active_ns(self, node: usize) -> u64 {
        self.wall_ns[node].saturating_sub(self.idle_ns[node])
    }
}

impl Report<'_> {
    pub(super) fn tree(self, page: &mut Page) {
        let tree = &self.totals.tree;
        let mut totals = tree.node_totals();
        for (node, total) in tree.nodes.iter().zip(&mut totals) {
            let hidden = &tree.functions[node.function as usize].hidden_callees;
            if let Some((_, cost)) = hidden {
                *total += cost;
            }
        }
        let wall_ns: Vec<u64> = totals.iter().map(Cost::wall_ns).collect();
        let idle = self.totals.idle(self.profile);
        let mut idle_ns = idle.node_totals_ns();
        idle_ns.resize(wall_ns.len(), 0);
        let times = PathTimes { wall_ns: &wall_ns, idle_ns: &idle_ns };
        let (shown, available) = self.shown_paths(times);
        let mut children = vec![Vec::new(); tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(index);
        }

        let calls = if self.totals.has_only_frames() { "events" } else { "calls" };
        let mut table = Table::new(["share", "total", "idle", "self", calls, "call path"]);
        let mut branches = Branches::new(vec![Item::Path(0)]);
        while let Some((item, mut name)) = branches.next() {
            let (mut mark, mut idle) = ("", String::new());
            let (total_ns, own, calls) = match item {
                Item::Leaf(calls, ns, label) => {
                    name += &label;
                    (ns, String::new(), Some(calls))
                }
                Item::Rest(items, ns) => {
                    name += &format!("({} more)", count(items));
                    (ns, String::new(), None)
                }
                Item::Path(index) => {
                    let node = &tree.nodes[index];
                    name += &match index {
                        0 => format!("({})", counted(self.totals.threads.len() as u64, "thread")),
                        _ => {
                            mark = totals[index].sampled_mark();
                            self.label(node.function as usize)
                                + if node.open { " [open]" } else { "" }
                        }
                    };
                    branches.descend(self.items_below(index, &children[index], times, &shown));
                    if idle_ns[index] > 0 {
                        idle = time(idle_ns[index], self.order.divisor(node.calls));
                    }
                    (
                        wall_ns[index],
                        wall_time(&node.own, self.order.divisor(node.calls)),
                        self.totals.calls(node.function as usize).and(Some(node.calls)),
                    )
                }
            };
            let total = format!("{mark}{}", time(total_ns, self.order.divisor(calls.unwrap_or(1))));
            let calls = calls.map(count).unwrap_or_default();
            table.row([percent(total_ns, wall_ns[0]), total, idle, own, calls], name);
        }
        let per_call = if self.order.per_call { ", per call" } else { "" };
        page.table(
            &format!("Call tree{per_call} (a function's self time includes its [kernel] leaves)"),
            table,
        );
        left_out(
            page,
            available,
            shown.iter().skip(1).filter(|&&shown| shown).count(),
            "call path",
            "--top 0",
        );
        if !idle.is_empty() {
            page.paragraph("Paths are in the order of their total without idle waits.");
        }
        self.explain_frames(page, false);
        let paths = tree.nodes.iter().zip(shown).filter(|&(_, shown)| shown);
        let functions: BTreeSet<usize> = paths.map(|(node, _)| node.function as usize).collect();
        self.explain_throttling(page, functions);
    }

    /// The heaviest paths among those that lead to, or lie below, a function that the filters
    /// allow. Also how many such paths there are.
    fn shown_paths(self, times: PathTimes) -> (Vec<bool>, usize) {
        let tree = &self.totals.tree;
        let allowed: Vec<bool> =
            (0..tree.functions.len()).map(|f| self.order.allows(&self.totals.label(f))).collect();
        let mut wanted = vec![false; tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            let inherited = !self.order.include.is_empty() && wanted[node.parent as usize];
            wanted[index] = (allowed[node.function as usize] || inherited)
                && times.wall_ns[index] >= self.order.least_ns
                && !(self.order.per_call && self.totals.is_frame(node.function as usize));
        }
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            wanted[node.parent as usize] |= wanted[index];
        }
        let mut paths: Vec<usize> = (1..tree.nodes.len()).filter(|&index| wanted[index]).collect();
        // No child has more time than its parent and the sort is stable, so parents come first.
        paths.sort_by_key(|&index| Reverse(times.active_ns(index)));
        let mut shown = vec![false; tree.nodes.len()];
        for &index in paths.iter().take(self.order.limit()) {
            shown[index] = true;
        }
        (shown, paths.len())
    }

    fn items_below(
        self,
        index: usize,
        children: &[usize],
        times: PathTimes,
        shown: &[bool],
    ) -> Vec<Item> {
        let (own, events) = (&self.totals.tree.nodes[index].own, &self.profile.events);
        let wall_ns = times.wall_ns;
        let idle_ns = self.totals.idle(self.profile).of_node(index).wall_ns();
        let mut items: Vec<_> = children
            .iter()
            .map(|&child| {
                (times.active_ns(child), wall_ns[child], shown[child].then_some(Item::Path(child)))
            })
            .collect();
        let (groups, mut routines) = (own.groups(events), own.routines(events));
        routines.sort_by_key(|routine| Reverse(routine.amount.exclusive_ns));
        for group in Group::PARTS.into_iter().filter(|&group| groups[group].exclusive_ns > 0) {
            let mut names: Vec<&str> = routines
                .iter()
                .filter(|r| r.group == group)
                .map(|r| r.name.as_str())
                .take(4)
                .collect();
            for name in names.iter_mut().skip(3) {
                *name = "...";
            }
            let label = printable(&format!("[{}] {}", group.name(), names.join(", ")));
            let (calls, ns) = (groups[group].calls, groups[group].exclusive_ns);
            let worth_a_line =
                self.order.top.is_none() || ns >= times.active_ns(index) / SMALLEST_LEAF;
            let active_ns = if group == Group::Sched { ns.saturating_sub(idle_ns) } else { ns };
            items.push((active_ns, ns, worth_a_line.then_some(Item::Leaf(calls, ns, label))));
        }
        items.sort_by_key(|&(active_ns, ..)| Reverse(active_ns));
        let hidden = items.iter().filter(|(.., item)| item.is_none());
        let (rest, rest_ns) = hidden
            .fold((0, 0_u64), |(items, sum), (_, ns, _)| (items + 1, sum.saturating_add(*ns)));
        let worth_a_line = rest > 0 && rest_ns >= wall_ns[index] / SMALLEST_LEAF;
        items
            .into_iter()
            .filter_map(|(.., item)| item)
            .chain(worth_a_line.then_some(Item::Rest(rest, rest_ns)))
            .collect()
    }
}
