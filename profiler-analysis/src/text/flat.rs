//! Tables with a row for each function.

use ktau_core::format::summary::how_to_record;
use ktau_core::model::cost::Cost;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::{count, duration};

use super::split::Split;
use super::{Page, Report, SortKey, Table, left_out};
use crate::caveats::PERCENTILE_ERROR;
use crate::figures::{marked_time, time, wall_time};

impl Report<'_> {
    pub(super) fn flat(self, page: &mut Page) {
        let Self { profile, totals, order } = self;
        let (functions, available) = self.chosen(self.order.needs_calls());
        let mut headers = Vec::from_iter((!totals.has_only_frames()).then_some("calls"));
        let idle = totals.idle(profile);
        headers.extend(match order.key {
            SortKey::Active if !idle.is_empty() => Some("active"),
            SortKey::Cpu => Some("on CPU"),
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
            let (cost, divisor) = (self.shown_cost(index), order.divisor(row.calls));
            let quantile =
                |part| function.durations.quantile_ns(part).map(duration).unwrap_or_default();
            let cell = |header: &&str| match *header {
                "self" => wall_time(&row.own, divisor),
                "total" if index == 0 => time(row.total.wall_ns(), divisor),
                "total" => wall_time(&row.total, divisor),
                "active" => wall_time(&row.own.without(idle.own(index)), divisor),
                "on CPU" => marked_time(cost.on_cpu_ns(&profile.events), divisor, cost),
                _ if index == 0 => String::new(),
                "callees" => wall_time(&row.total.without(&row.own), divisor),
                "first" => duration(function.first_call_ns),
                "gap" => duration(function.longest_gap_ns),
                "p99" => quantile(0.99),
                "max" => quantile(1.0),
                _ => totals.calls(index).map(count).unwrap_or_default(),
            };
            let cells = headers.iter().map(cell).chain(split.cells(cost, divisor));
            table.row(cells, self.marked_label(index));
        }
        let sum = format!(
            " ({} = {} + kernel groups)",
            if order.inclusive { "total" } else { "self" },
            Remainder::of(profile.run.measured).name()
        );
        let heading = format!(
            "Functions{}{}",
            if order.per_call { ", per call" } else { "" },
            if split.values(totals.whole()).is_empty() { "" } else { &sum }
        );
        page.table(&heading, table);
        if functions.is_empty() {
            return none_passes(page);
        }
        left_out(page, available, functions.len(), "function", "--top 0");
        split.explain(page);
        if headers.contains(&"active") {
            page.paragraph("active: self time without idle waits");
        }
        self.explain_marks(page, &functions);
        self.explain_frames(page, functions.contains(&0));
        self.advise_if_no_function(page);
        self.dominated(page, &functions);
    }

    pub(super) fn advise_if_no_function(self, page: &mut Page) {
        if self.totals.flat.len() == 1 {
            page.paragraph(&format!("No function was recorded; {}.", how_to_record(self.profile)));
        }
    }

    pub(super) fn shown_cost(&self, function: usize) -> &Cost {
        let row = &self.totals.flat[function];
        if self.order.inclusive { &row.total } else { &row.own }
    }

    pub(super) fn stats(self, page: &mut Page) {
        let (functions, available) = self.chosen(self.order.needs_calls());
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
                cells.push(wall_time(cost, across.threads));
                cells.extend(
                    range
                        .map(|(least, most)| {
                            [least, most]
                                .map(|ns| format!("{}{}", cost.sampled_mark(), duration(ns)))
                        })
                        .unwrap_or_default(),
                );
            }
            table.row(cells, self.label(index));
        }
        page.table("Time per thread, over the threads that ran each function", table);
        left_out(page, available, functions.len(), "function", "--top 0");
        self.explain_throttling(page, functions);
    }

    pub(super) fn latency(self, page: &mut Page) {
        let (functions, available) = self.chosen(true);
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
            table.row([count(durations.count())].into_iter().chain(times), self.label(index));
            any = true;
        }
        page.table(&format!("Latency of finished calls ({PERCENTILE_ERROR})"), table);
        self.explain_throttling(page, functions.iter().copied());
        any
    }
}

fn none_passes(page: &mut Page) {
    page.blank();
    page.paragraph("No function passes the filters.");
}
