//! Why calls were slow, and who is to blame.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::cost::Amount;
use ktau_core::text::printable;
use ktau_core::units::{count, duration, percent};

use super::annotations::number;
use super::split::time;
use super::{Page, Report};
use crate::sink::{Sink, culprit, ranked};
use crate::tail::{NoTail, Tail};

impl Report<'_> {
    pub(super) fn tail(self, page: &mut Page, function: usize) -> Result<(), NoTail> {
        let tail = Tail::of(self.profile, self.totals, function)?;
        page.blank();
        page.title(&format!("Tail of {}", tail.function));
        page.paragraph(&tail.explanation());
        let one_percent = tail.calls.div_ceil(100);
        if (tail.slow_calls.len() as u64) < one_percent {
            page.paragraph(&format!(
                "That is less than 1%: `--slowest {one_percent}` would keep all of it."
            ));
        }
        self.latency_table(page, &[function]);

        let noticeable = tail
            .differences
            .iter()
            .filter(|row| row.slow_ns.max(row.typical_ns) > tail.slow_ns / 1000);
        let rows = noticeable.map(|row| {
            let events = match row.sink {
                Sink::User => String::new(),
                _ => format!(
                    "{} → {}",
                    number(round(row.typical_events)),
                    number(round(row.slow_events))
                ),
            };
            let cells = vec![
                time(row.typical_ns, 1),
                time(row.slow_ns, 1),
                signed(row.typical_ns, row.slow_ns),
                events,
            ];
            (cells, row.sink.label())
        });
        if self.profile.run.measured.contains(Group::Kernel) {
            self.order.table(
                page,
                "A typical call and a slow one",
                &["typical", "slow", "change", "events", "cause"],
                rows,
            );
        }
        self.slow_calls(
            page,
            tail.slow_calls.iter().map(|(call, thread)| (call, &**thread)).collect(),
        );
        Ok(())
    }

    pub(super) fn noise(self, page: &mut Page) {
        let (whole, events) = (self.totals.whole(), &self.profile.events);
        let culprits = ranked(whole, events, culprit);
        page.blank();
        match culprits.first() {
            None => page.paragraph("No task, interrupt or CPU quota interfered."),
            Some((name, worst)) => {
                let taken_ns = culprits
                    .iter()
                    .map(|(_, amount)| amount.exclusive_ns)
                    .fold(0, u64::saturating_add);
                page.paragraph(&format!(
                    "Interference took {} ({} of the time). The largest culprit is {name}, with {}.",
                    duration(taken_ns),
                    percent(taken_ns, whole.wall_ns()),
                    duration(worst.exclusive_ns)
                ));
            }
        }
        let cells = |amount: Amount, of_ns| {
            vec![
                time(amount.exclusive_ns, 1),
                percent(amount.exclusive_ns, of_ns),
                count(amount.calls),
            ]
        };
        let rows =
            culprits.into_iter().map(|(name, amount)| (cells(amount, whole.wall_ns()), name));
        self.order.table(page, "Culprits", &["time", "share", "events", "culprit"], rows);

        let functions = self.order.functions(self.profile, self.totals);
        let mut by_function = |heading, header, key: &dyn Fn(&_) -> Option<String>| {
            let found = |&function: &usize| {
                let ranked = ranked(&self.totals.flat[function].own, events, key);
                ranked.into_iter().map(move |(name, amount)| (function, name, amount))
            };
            let mut found: Vec<_> = functions.iter().flat_map(found).collect();
            found.sort_by_key(|&(.., amount)| Reverse(amount.exclusive_ns));
            let rows = found.into_iter().map(|(function, name, amount)| {
                let mut cells = cells(amount, self.totals.flat[function].own.wall_ns());
                cells.push(name);
                (cells, self.totals.label(function))
            });
            self.order.table(
                page,
                heading,
                &["time", "of self", "events", header, "function"],
                rows,
            );
        };
        by_function("Interference by function", "<culprit", &culprit);
        by_function(
            "Waits that the program chose",
            "<blocked in",
            &|event| match Sink::of(event)? {
                Sink::Blocked(place) => Some(printable(place.as_deref().unwrap_or("(unknown)"))),
                _ => None,
            },
        );
    }
}

fn round(events: f64) -> f64 {
    (events * 100.0).round() / 100.0
}

/// The change from `before_ns` to `after_ns`.
pub(super) fn signed(before_ns: u64, after_ns: u64) -> String {
    let sign = if after_ns > before_ns { "+" } else { "-" };
    match before_ns.abs_diff(after_ns) {
        0 => "0".to_owned(),
        ns => format!("{sign}{}", duration(ns)),
    }
}
