//! Tables with a row for each function or thread.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::cost::{Cost, Estimates};
use ktau_core::summary::HOW_TO_RECORD;
use ktau_core::units::{count, duration, percent};

use super::split::Split;
use super::{Page, Report, SortKey, Table, left_out};
use crate::figures::time;

const THREADS_SHOWN: usize = 10;

impl Report<'_> {
    pub(super) fn flat(self, page: &mut Page) {
        let Self { profile, totals, order } = self;
        let (functions, available) = self.chosen();
        let mut headers = vec!["calls"];
        headers.extend(match order.key {
            SortKey::Callees => Some("callees"),
            SortKey::FirstCall => Some("first"),
            SortKey::Gap => Some("gap"),
            SortKey::P99 => Some("p99"),
            SortKey::Max => Some("max"),
            _ => None,
        });
        headers.extend(if order.inclusive { ["self", "total"] } else { ["total", "self"] });
        let split = Split::new(profile, totals.whole(), page, headers.len());
        let mut table = Table::new(split.headers(&headers, "function"));
        for &index in &functions {
            let (row, function) = (&totals.flat[index], &totals.tree.functions[index]);
            let divisor = order.divisor(row.calls);
            let quantile =
                |part| function.durations.quantile_ns(part).map(duration).unwrap_or_default();
            let cell = |header: &&str| match *header {
                "self" => time(row.own.wall_ns(), divisor),
                "total" => time(row.total.wall_ns(), divisor),
                _ if index == 0 => String::new(),
                "callees" => time(row.total.without(&row.own).wall_ns(), divisor),
                "first" => duration(function.first_call_ns),
                "gap" => duration(function.longest_gap_ns),
                "p99" => quantile(0.99),
                "max" => quantile(1.0),
                _ => count(row.calls),
            };
            let cells =
                headers.iter().map(cell).chain(split.cells(self.shown_cost(index), divisor));
            table.row(cells, self.marked_label(index));
        }
        let heading = format!(
            "Functions{}{}",
            if order.per_call { ", per call" } else { "" },
            match (split.values(totals.whole()).is_empty(), order.inclusive) {
                (true, _) => "",
                (false, true) => " (total = user + kernel groups)",
                (false, false) => " (self = user + kernel groups)",
            }
        );
        page.table(&heading, table);
        if functions.is_empty() {
            return none_passes(page);
        }
        left_out(page, available, functions.len(), "function", "--top 0");
        split.explain(page);
        self.explain_marks(page, &functions);
        self.advise_if_no_function(page);
        self.dominated(page, &functions);
    }

    pub(super) fn advise_if_no_function(self, page: &mut Page) {
        if self.totals.flat.len() == 1 {
            page.paragraph(&format!("No function was recorded; {HOW_TO_RECORD}."));
        }
    }

    fn shown_cost(&self, function: usize) -> &Cost {
        let row = &self.totals.flat[function];
        if self.order.inclusive { &row.total } else { &row.own }
    }

    /// The estimates for a function, if one of them is at least half of what it lies in.
    fn dominating_estimates(self, function: usize) -> Option<Estimates> {
        let cost = self.shown_cost(function);
        let estimates = self.profile.run.calibration?.estimate(cost, &self.profile.events);
        let (half_wall, half_user) = (cost.wall_ns() / 2, cost.user_ns / 2);
        // Unseen time matters where it changes the picture, not in a function that only sleeps.
        let unseen = estimates.unseen_kernel_ns > half_user.max(cost.wall_ns() / 10);
        (estimates.overhead_ns > half_wall || unseen).then_some(estimates)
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
                details.throttled,
                "[throttled]",
                "switched off for being tiny and hot; later calls are missing",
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
        self.marks(function)
            .fold(self.totals.label(function), |label, (mark, _)| label + " " + mark)
    }

    fn explain_marks(self, page: &mut Page, functions: &[usize]) {
        let mut marks: Vec<_> =
            functions.iter().flat_map(|&function| self.marks(function)).collect();
        marks.sort_unstable();
        marks.dedup();
        marks.iter().for_each(|(mark, meaning)| page.paragraph(&format!("{mark} {meaning}")));
    }

    fn dominated(self, page: &mut Page, functions: &[usize]) {
        let mut table = Table::new(["overhead", "unseen", "kernel", "with unseen", "function"]);
        for &function in functions {
            let Some(estimates) = self.dominating_estimates(function) else { continue };
            let cost = self.shown_cost(function);
            let kernel_share = |ns: u64| match self.profile.run.measured.contains(Group::Kernel) {
                true => percent(cost.kernel_ns().saturating_add(ns), cost.wall_ns()),
                false => "?".to_owned(),
            };
            let cells = [
                percent(estimates.overhead_ns, cost.wall_ns()),
                time(
                    estimates.unseen_kernel_ns,
                    self.order.divisor(self.totals.flat[function].calls),
                ),
                kernel_share(0),
                kernel_share(estimates.unseen_kernel_ns),
            ];
            table.row(cells, self.totals.label(function));
        }
        page.table(
            "Estimates (unseen: kernel entry and exit, which is measured as user time)",
            table,
        );
    }

    pub(super) fn threads(self, page: &mut Page) {
        let mut threads: Vec<_> = self.totals.threads.iter().collect();
        if threads.len() < 2 {
            return;
        }
        // Most threads live about as long as each other, and the busy ones are of interest.
        threads.sort_by_cached_key(|thread| {
            let off_cpu_ns = thread.total.groups(&self.profile.events)[Group::Sched].exclusive_ns;
            Reverse(thread.total.wall_ns().saturating_sub(off_cpu_ns))
        });
        let shown = self.order.top.map_or(usize::MAX, |top| top.min(THREADS_SHOWN));
        let split = Split::new(self.profile, self.totals.whole(), page, 3);
        let mut table = Table::new(split.headers(&["total"], "thread"));
        for thread in threads.iter().take(shown) {
            let cells =
                [time(thread.total.wall_ns(), 1)].into_iter().chain(split.cells(&thread.total, 1));
            table.row(cells, &*thread.label);
        }
        page.table("Threads, busiest first", table);
        left_out(page, threads.len(), shown, "thread", "--top 0 or --by thread");
    }

    pub(super) fn stats(self, page: &mut Page) {
        let (functions, available) = self.chosen();
        if functions.is_empty() {
            return none_passes(page);
        }
        let headers =
            ["threads", "self mean", "min", "max", "total mean", "min", "max", "function"];
        let mut table = Table::new(headers);
        for &index in &functions {
            let (row, across) = (&self.totals.flat[index], &self.totals.across[index]);
            let mut cells = vec![count(across.threads)];
            for (cost, range) in
                [(&row.own, across.own_range_ns), (&row.total, across.total_range_ns)]
            {
                cells.push(time(cost.wall_ns(), across.threads));
                cells.extend(
                    range.map(|(least, most)| [least, most].map(duration)).unwrap_or_default(),
                );
            }
            table.row(cells, self.totals.label(index));
        }
        page.table("Time per thread, over the threads that ran each function", table);
        left_out(page, available, functions.len(), "function", "--top 0");
    }

    pub(super) fn latency(self, page: &mut Page) {
        let (functions, available) = self.chosen();
        if functions.is_empty() {
            return none_passes(page);
        } else if !self.latency_table(page, &functions) {
            page.blank();
            page.paragraph("This profile has no durations of single calls for these functions.");
        }
        left_out(page, available, functions.len(), "function", "--top 0");
    }

    /// Whether any of the functions has a finished call.
    pub(super) fn latency_table(self, page: &mut Page, functions: &[usize]) -> bool {
        let mut table = Table::new(["calls", "min", "p50", "p90", "p99", "max", "function"]);
        let mut any = false;
        for &index in functions {
            let durations = &self.totals.tree.functions[index].durations;
            let Some((shortest_ns, _)) = durations.range_ns else { continue };
            let quantiles =
                [0.5, 0.9, 0.99, 1.0].into_iter().filter_map(|part| durations.quantile_ns(part));
            let times = [shortest_ns].into_iter().chain(quantiles).map(duration);
            table
                .row([count(durations.count())].into_iter().chain(times), self.totals.label(index));
            any = true;
        }
        page.table("Latency of finished calls (percentiles are at most 6.25% high)", table);
        any
    }
}

fn none_passes(page: &mut Page) {
    page.blank();
    page.paragraph("No function passes the filters.");
}
