//! What the program itself recorded: labels, errors, polls, counters, allocations and events.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use ktau_core::model::cost::Cost;
use ktau_core::model::profile::LabelTotal;
use ktau_core::text::printable;
use ktau_core::units::{bytes, count, percent};

use super::split::Split;
use super::{Page, Report};
use crate::figures::{number, time};

impl Report<'_> {
    pub(super) fn annotations(self, page: &mut Page) {
        let functions = self.order.functions(self.profile, self.totals);
        self.function_annotations(page, &functions);
        self.labels(page);
        self.allocation_sites(page);
        self.user_events(page);
    }

    pub(super) fn function_annotations(self, page: &mut Page, functions: &[usize]) {
        let Self { profile, totals, .. } = self;
        let rows = || functions.iter().map(|&i| (&totals.tree.functions[i], &totals.flat[i], i));

        let failed =
            rows().filter(|(function, ..)| function.errors > 0).map(|(function, row, i)| {
                let cells = vec![
                    count(row.calls),
                    count(function.errors),
                    percent(function.errors, row.calls),
                ];
                (cells, totals.label(i))
            });
        self.order.table(page, "Errors", &["calls", "errors", "share", "function"], failed);

        let polled =
            rows().filter(|(function, ..)| function.polls > 0).map(|(function, row, i)| {
                let times = [row.total.wall_ns(), function.suspended_ns].map(|ns| time(ns, 1));
                ([[row.calls, function.polls].map(count), times].concat(), totals.label(i))
            });
        self.order.table(
            page,
            "Async functions",
            &["calls", "polls", "running", "suspended", "function"],
            polled,
        );

        let counted = totals.whole().counters(&profile.events).map(|(name, _)| name);
        let counters: BTreeSet<&str> =
            profile.run.counters.iter().map(String::as_str).chain(counted).collect();
        for counter in counters {
            let value = |cost: &Cost| cost.counter(&profile.events, counter);
            let mut values: Vec<_> =
                rows().map(|(_, row, i)| ([value(&row.total), value(&row.own)], i)).collect();
            values.retain(|&([total, _], i)| total > 0 || i == 0);
            values.sort_by_key(|&([_, own], _)| Reverse(own));
            let values =
                values.into_iter().map(|(values, i)| (values.map(count).to_vec(), totals.label(i)));
            self.order.table(
                page,
                &format!("Counter {}", printable(counter)),
                &["total", "self", "function"],
                values,
            );
        }
    }

    fn labels(self, page: &mut Page) {
        let mut labels: Vec<_> = self.totals.labels.iter().collect();
        labels.sort_by_key(|label| Reverse(label.total.wall_ns()));
        let split = Split::new(self.profile, self.totals.whole(), page, 3);
        let rows = labels.into_iter().map(|LabelTotal { name, calls, total }| {
            let cells =
                [count(*calls), time(total.wall_ns(), 1)].into_iter().chain(split.cells(total, 1));
            (cells.collect(), printable(name))
        });
        self.order.table(page, "Labels", &split.headers(&["calls", "total"], "label"), rows);
    }

    fn allocation_sites(self, page: &mut Page) {
        let mut sites: Vec<_> = self.totals.allocation_sites.iter().collect();
        sites.sort_by_key(|site| Reverse(site.bytes));
        let rows = sites.into_iter().map(|site| {
            (
                vec![count(site.count), bytes(site.bytes)],
                printable(&format!("{}:{}", site.file, site.line)),
            )
        });
        self.order.table(page, "Largest allocation sites", &["count", "bytes", "site"], rows);
    }

    fn user_events(self, page: &mut Page) {
        let sampled = self.totals.user_events.iter().filter(|event| event.count > 0);
        let rows = sampled.map(|event| {
            let figures = [event.min, event.max, event.mean(), event.deviation()].map(number);
            ([count(event.count)].into_iter().chain(figures).collect(), printable(&event.name))
        });
        self.order.table(
            page,
            "User events",
            &["count", "min", "max", "mean", "deviation", "event"],
            rows,
        );
    }
}
