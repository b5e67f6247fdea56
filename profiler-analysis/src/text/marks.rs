//! The marks after a function's name, and what they mean for its figures.

use ktau_core::Group;
use ktau_core::model::estimates::Estimates;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::{count, percent};

use super::{Page, Report, Table, left_out};
use crate::caveats::dominating_estimates;
use crate::figures::time;
use crate::times::Times;

impl Report<'_> {
    fn dominating_estimates(self, function: usize) -> Option<Estimates> {
        dominating_estimates(
            self.profile,
            self.shown_cost(function),
            self.totals.is_frame(function),
        )
    }

    fn marks(self, function: usize) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (row, details) = (&self.totals.flat[function], &self.totals.tree.functions[function]);
        let marks = [
            (
                self.dominating_estimates(function).is_some(),
                "*",
                "dominated by the estimates below",
            ),
            (
                row.open && function != 0,
                "[open]",
                "a call was still running at the end, and is counted",
            ),
            (
                details.unwound > 0,
                "[unwound]",
                "calls were left without a stop, so their ends are inexact",
            ),
        ];
        marks.into_iter().filter(|mark| mark.0).map(|(_, mark, meaning)| (mark, meaning))
    }

    pub(super) fn marked_label(self, function: usize) -> String {
        self.marks(function).fold(self.label(function), |label, (mark, _)| label + " " + mark)
    }

    pub(super) fn explain_marks(self, page: &mut Page, functions: &[usize]) {
        let mut marks: Vec<_> =
            functions.iter().flat_map(|&function| self.marks(function)).collect();
        marks.sort_unstable();
        marks.dedup();
        for (mark, meaning) in marks {
            page.paragraph(&format!("{mark} {meaning}"));
        }
        self.explain_throttling(page, functions.iter().copied());
    }

    pub(super) fn dominated(self, page: &mut Page, functions: &[usize]) {
        let mut table = Table::new(["overhead", "unseen", "kernel", "with unseen", "function"]);
        for &function in functions {
            let Some(estimates) = self.dominating_estimates(function) else { continue };
            let cost = self.shown_cost(function);
            let unseen_ns = estimates.unseen_kernel_ns.unwrap_or(0);
            let times = Times::of(cost, None, &self.profile.events);
            let kernel_share = |ns: u64| match self.profile.run.measured.contains(Group::Kernel) {
                true => percent(times.kernel_ns.saturating_add(ns), times.on_cpu_ns()),
                false => "?".to_owned(),
            };
            let cells = [
                percent(estimates.overhead_ns.unwrap_or(0), estimates.base_ns()),
                time(unseen_ns, self.order.divisor(self.totals.flat[function].calls)),
                kernel_share(0),
                kernel_share(unseen_ns),
            ];
            table.row(cells, self.totals.label(function));
        }
        let base = match self.profile.run.measured.contains(Group::Sched) {
            true => "the time on the CPU",
            false => "wall time",
        };
        let heading = format!(
            "Estimates (shares of {base}; unseen: kernel entry and exit, measured as {} time)",
            Remainder::of(self.profile.run.measured).name()
        );
        page.table(&heading, table);
    }

    /// Says which part of the run is covered, for each of `functions` that was throttled.
    pub(super) fn explain_throttling(
        self,
        page: &mut Page,
        functions: impl IntoIterator<Item = usize>,
    ) {
        const MOST_SENTENCES: usize = 3;
        let (totals, run) = (self.totals, &self.profile.run);
        let throttled: Vec<_> = totals.throttled(functions).collect();
        if throttled.len() <= MOST_SENTENCES {
            for (function, coverage) in throttled {
                page.warning(&coverage.sentence(&totals.label(function), run));
            }
            return;
        }
        let mut table = Table::new(["recorded", "skipped", "<figures cover only", "function"]);
        for &(function, coverage) in throttled.iter().take(self.order.limit()) {
            let skipped = coverage.skipped_calls.map_or("?".to_owned(), count);
            let cells = [count(totals.flat[function].calls), skipped, coverage.part(run)];
            table.row(cells, totals.label(function));
        }
        page.table("Calls of the throttled functions (`--keep-hot` records all)", table);
        left_out(page, throttled.len(), self.order.limit(), "function", "--top 0");
    }

    /// The name, with only the mark that holds for every figure of the function.
    pub(super) fn label(self, function: usize) -> String {
        let throttled = self.totals.tree.functions[function].throttled;
        self.totals.label(function) + if throttled { " [throttled]" } else { "" }
    }
}
