//! The stacks that were busiest, which lead from a cost to its cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_core::model::cost::Cost;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::{count, percent};

use super::{Page, Report, Table, left_out};
use crate::figures::marked_time;
use crate::sink::{Sink, ranked};

/// Enough to get past a program's own wrappers, and few enough to fit a line.
const FRAMES_SHOWN: usize = 4;
const STACKS_SHOWN: usize = 8;

/// Costs by the innermost functions of their stacks, innermost first.
type ByStack = BTreeMap<Vec<usize>, Cost>;

impl Report<'_> {
    pub(super) fn stacks(self, page: &mut Page) {
        let tree = &self.totals.tree;
        let allowed: Vec<bool> =
            (0..tree.functions.len()).map(|f| self.order.allows(&self.totals.label(f))).collect();
        let mut stacks = ByStack::new();
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            if node.own.wall_ns() > 0 && allowed[node.function as usize] {
                let path = tree.path_up(index).take(FRAMES_SHOWN);
                let functions = path.map(|node| tree.nodes[node].function as usize).collect();
                *stacks.entry(functions).or_default() += &node.own;
            }
        }
        self.busiest_stacks(page, &stacks);
    }

    fn busiest_stacks(self, page: &mut Page, stacks: &ByStack) {
        let events = &self.profile.events;
        let whole_ns = self.totals.whole().on_cpu_ns(events);
        let rows = stacks.iter().map(|(stack, cost)| (cost.on_cpu_ns(events), stack, cost));
        let mut rows: Vec<_> = rows.filter(|&(ns, ..)| ns > 0).collect();
        rows.sort_by_key(|&(ns, ..)| Reverse(ns));
        let mut table = Table::new(["on CPU", "share", "events", "<mostly", "function < callers"]);
        for &(ns, stack, cost) in rows.iter().take(self.stacks_shown()) {
            let kernel = ranked(cost, events, |event| Sink::of(event).filter(Sink::is_on_cpu));
            let (calls, mostly) = match kernel.into_iter().next() {
                Some((sink, amount)) if amount.exclusive_ns > cost.user_ns => {
                    (count(amount.calls), sink.short_label())
                }
                _ if self.profile.run.samples_kernel() && cost.samples > 0 => {
                    let in_kernel = cost.kernel_samples > cost.samples / 2;
                    (String::new(), if in_kernel { "~kernel" } else { "~user" }.to_owned())
                }
                _ => (String::new(), Sink::remainder(self.profile.run.measured).label()),
            };
            let cells = [marked_time(ns, 1, cost), percent(ns, whole_ns), calls, mostly];
            table.row(cells, self.stack_label(stack));
        }
        page.table("Busiest stacks", table);
        left_out(page, rows.len(), self.stacks_shown(), "stack", "--tree");
    }

    fn stacks_shown(self) -> usize {
        self.order.top.map_or(usize::MAX, |top| top.min(STACKS_SHOWN))
    }

    fn stack_label(self, stack: &[usize]) -> String {
        let labels: Vec<_> = stack.iter().map(|&function| self.totals.label(function)).collect();
        labels.join(" < ")
    }

    /// What a reader of a table with frames could take amiss.
    pub(super) fn explain_frames(self, page: &mut Page, shows_root: bool) {
        if self.totals.has_frames() && self.totals.frames == Frames::Program {
            page.paragraph("self includes calls of standard libraries: see --all-frames");
        }
        if shows_root && self.totals.has_only_frames() && self.totals.flat[0].own.wall_ns() > 0 {
            page.paragraph(&format!(
                "{} had no stack, such as the {} time of a thread too short for a sample",
                self.totals.label(0),
                Remainder::of(self.profile.run.measured).name()
            ));
        }
    }
}
