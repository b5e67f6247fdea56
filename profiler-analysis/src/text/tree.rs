//! The call tree, most time first, with the kernel's groups as leaves.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, percent};

use super::{Page, Report, Table, left_out};
use crate::figures::time;

/// Deeper paths are indented no further, and say their depth instead.
const DEEPEST_INDENT: usize = 16;
/// A group with less than this part of its function's total gets no line, unless all are wanted.
const SMALLEST_LEAF: u64 = 1000;

enum Item {
    Path(usize),
    /// A group under a function: its calls and exclusive time, and its largest routines.
    Leaf(u64, u64, String),
    /// Callees and groups that are not shown: how many, and their time.
    Rest(u64, u64),
}

impl Report<'_> {
    pub(super) fn tree(self, page: &mut Page) {
        let tree = &self.totals.tree;
        let mut totals = tree.node_totals();
        for (node, total) in tree.nodes.iter().zip(&mut totals) {
            let hidden = &tree.functions[node.function as usize].hidden_callees;
            hidden.iter().for_each(|(_, cost)| *total += cost);
        }
        let wall_ns: Vec<u64> = totals.iter().map(Cost::wall_ns).collect();
        let (shown, available) = self.shown_paths(&wall_ns);
        let mut children = vec![Vec::new(); tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(index);
        }

        let mut table = Table::new(["share", "total", "self", "calls", "call path"]);
        // Items yet to be written: their depth, and whether each is its parent's last.
        let mut pending = vec![(Item::Path(0), 0, true)];
        let mut rails: Vec<&str> = Vec::new();
        while let Some((item, depth, last)) = pending.pop() {
            rails.truncate(depth);
            let mut name = rails.iter().skip(1).take(DEEPEST_INDENT).copied().collect::<String>();
            name += [["", ""], ["├ ", "└ "]][depth.min(1)][usize::from(last)];
            if depth > DEEPEST_INDENT + 1 {
                name += &format!("({depth}) ");
            }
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
                            self.totals.label(node.function as usize)
                                + if node.open { " [open]" } else { "" }
                        }
                    };
                    rails.push(if last { "  " } else { "│ " });
                    let below = self.items_below(index, &children[index], &wall_ns, &shown);
                    pending.extend(
                        below
                            .into_iter()
                            .rev()
                            .enumerate()
                            .map(|(at, item)| (item, depth + 1, at == 0)),
                    );
                    (
                        wall_ns[index],
                        time(node.own.wall_ns(), self.order.divisor(node.calls)),
                        Some(node.calls).filter(|_| index != 0),
                    )
                }
            };
            let total = time(total_ns, self.order.divisor(calls.unwrap_or(1)));
            table.row(
                [percent(total_ns, wall_ns[0]), total, own, calls.map(count).unwrap_or_default()],
                name,
            );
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
    }

    /// The heaviest paths among those that lead to, or lie below, a function that the filters
    /// allow. Also how many such paths there are.
    fn shown_paths(self, wall_ns: &[u64]) -> (Vec<bool>, usize) {
        let tree = &self.totals.tree;
        let allowed: Vec<bool> =
            (0..tree.functions.len()).map(|f| self.order.allows(&self.totals.label(f))).collect();
        let mut wanted = vec![false; tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            let inherited = !self.order.include.is_empty() && wanted[node.parent as usize];
            wanted[index] = (allowed[node.function as usize] || inherited)
                && wall_ns[index] >= self.order.least_ns;
        }
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            wanted[node.parent as usize] |= wanted[index];
        }
        let mut paths: Vec<usize> = (1..tree.nodes.len()).filter(|&index| wanted[index]).collect();
        // No child has more time than its parent and the sort is stable, so parents come first.
        paths.sort_by_key(|&index| Reverse(wall_ns[index]));
        let mut shown = vec![false; tree.nodes.len()];
        paths.iter().take(self.order.limit()).for_each(|&index| shown[index] = true);
        (shown, paths.len())
    }

    fn items_below(
        self,
        index: usize,
        children: &[usize],
        wall_ns: &[u64],
        shown: &[bool],
    ) -> Vec<Item> {
        let (own, events) = (&self.totals.tree.nodes[index].own, &self.profile.events);
        let mut items: Vec<_> = children
            .iter()
            .map(|&child| (wall_ns[child], shown[child].then_some(Item::Path(child))))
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
            names.iter_mut().skip(3).for_each(|name| *name = "...");
            let label = printable(&format!("[{}] {}", group.name(), names.join(", ")));
            let (calls, ns) = (groups[group].calls, groups[group].exclusive_ns);
            let worth_a_line = self.order.top.is_none() || ns >= wall_ns[index] / SMALLEST_LEAF;
            items.push((ns, worth_a_line.then_some(Item::Leaf(calls, ns, label))));
        }
        items.sort_by_key(|&(ns, _)| Reverse(ns));
        let hidden = items.iter().filter(|(_, item)| item.is_none());
        let (rest, rest_ns) =
            hidden.fold((0, 0_u64), |(items, sum), (ns, _)| (items + 1, sum.saturating_add(*ns)));
        let worth_a_line = rest > 0 && rest_ns >= wall_ns[index] / SMALLEST_LEAF;
        items
            .into_iter()
            .filter_map(|(_, item)| item)
            .chain(worth_a_line.then_some(Item::Rest(rest, rest_ns)))
            .collect()
    }
}
