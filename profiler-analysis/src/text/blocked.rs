//! In which routine each function was blocked.

use std::cmp::Reverse;

use ktau_core::units::count;

use super::{Page, Report, Table, left_out};
use crate::figures::time;
use crate::sink::{Sink, ranked};

const PLACES_SHOWN: usize = 5;

impl Report<'_> {
    pub(super) fn blocked(self, page: &mut Page) {
        let (events, idle) = (&self.profile.events, self.totals.idle(self.profile));
        let mut rows = Vec::new();
        for function in self.order.functions(self.profile, self.totals) {
            let idle = ranked(idle.own(function), events, Sink::blocked_in);
            for (place, all) in ranked(&self.totals.flat[function].own, events, Sink::blocked_in) {
                let idle_ns =
                    idle.iter().find(|it| it.0 == place).map_or(0, |it| it.1.exclusive_ns);
                rows.push((
                    [all.exclusive_ns.saturating_sub(idle_ns), idle_ns],
                    all.calls,
                    place,
                    function,
                ));
            }
        }
        rows.sort_by_key(|&(times, ..)| Reverse(times));
        let (heading, first) = match self.totals.waits.rows {
            Some(_) => ("Where threads were blocked", "held up"),
            None => ("Where threads were blocked (idle threads too)", "blocked"),
        };
        let shown = self.order.top.map_or(usize::MAX, |top| top.min(PLACES_SHOWN));
        let mut table = Table::new([first, "idle", "waits", "<in", "function"]);
        for ([busy_ns, idle_ns], calls, place, function) in rows.iter().take(shown) {
            let idle = if *idle_ns > 0 { time(*idle_ns, 1) } else { String::new() };
            table.row(
                [time(*busy_ns, 1), idle, count(*calls), place.clone()],
                self.label(*function),
            );
        }
        page.table(heading, table);
        left_out(page, rows.len(), shown, "place", "--top 0");
    }
}
