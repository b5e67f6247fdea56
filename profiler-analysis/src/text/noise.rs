//! Who interfered, and where the program waited by its own choice.

use std::cmp::Reverse;

use ktau_core::model::cost::Amount;
use ktau_core::units::{count, duration, percent};

use super::{Page, Report};
use crate::figures::time;
use crate::sink::{Sink, culprit, ranked};

impl Report<'_> {
    pub(super) fn noise(self, page: &mut Page) {
        let (whole, events) = (self.totals.whole(), &self.profile.events);
        let active_ns = self.totals.times(self.profile).active_ns();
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
                    "Interference took {} ({} of the active time). The largest culprit is {name}, with {}.",
                    duration(taken_ns),
                    percent(taken_ns, active_ns),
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
        let rows = culprits.into_iter().map(|(name, amount)| (cells(amount, active_ns), name));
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
                (cells, self.label(function))
            });
            self.order.table(
                page,
                heading,
                &["time", "of self", "events", header, "function"],
                rows,
            );
        };
        by_function("Interference by function", "<culprit", &culprit);
        by_function("Waits that the program chose", "<blocked in", &Sink::blocked_in);
        self.explain_throttling(page, functions);
    }
}
