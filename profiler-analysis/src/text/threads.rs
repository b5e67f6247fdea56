//! The table of threads.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::count;

use super::{Page, Report, SortKey, Table, left_out};
use crate::figures::time;
use crate::sink::{Sink, ranked};
use crate::times::Times;
use crate::totals::ThreadRow;

const THREADS_SHOWN: usize = 10;

impl Report<'_> {
    pub(super) fn threads(self, page: &mut Page) {
        let mut threads = Vec::from_iter(&self.totals.threads);
        let Some(&any) = threads.get(1) else { return };
        // Some keys are about single calls, which a thread has none of.
        let key = Some(self.order.key).filter(|&key| self.thread_weight(key, any).is_some());
        let key = key.unwrap_or(SortKey::Active);
        threads.sort_by_cached_key(|thread| {
            let name = thread.label.split_once(' ').filter(|_| key == SortKey::Name);
            (Reverse(self.thread_weight(key, thread)), name.map(|(_, name)| name))
        });
        if self.order.reverse {
            threads.reverse();
        }

        let shown = self.order.top.map_or(usize::MAX, |top| top.min(THREADS_SHOWN));
        let rows = threads.iter().take(shown).map(|thread| self.thread_cells(key, thread));
        let rows = Vec::from_iter(rows);
        let headers = rows.iter().take(1).flatten().map(|&(header, _)| header);
        let mut table = Table::new(headers.chain(["thread"]));
        for (cells, thread) in rows.into_iter().zip(&threads) {
            table.row(cells.into_iter().map(|(_, cell)| cell), &*thread.label);
        }
        let order = match key {
            SortKey::Active => "active time",
            SortKey::Cpu => "time on the CPU",
            _ => key.name(),
        };
        let reversed = if self.order.reverse { ", reversed" } else { "" };
        page.table(&format!("Threads, by {order}{reversed}"), table);
        left_out(page, threads.len(), shown, "thread", "--top 0 or --by thread");
    }

    fn thread_weight(self, key: SortKey, thread: &ThreadRow) -> Option<u64> {
        let times = Times::of(&thread.total, thread.idle_ns, &self.profile.events);
        Some(match key {
            SortKey::Active => times.active_ns(),
            SortKey::Own | SortKey::Total => thread.total.wall_ns(),
            SortKey::User => times.remainder_ns,
            SortKey::Cpu => times.on_cpu_ns(),
            SortKey::Group(group) => thread.total.groups(&self.profile.events)[group].exclusive_ns,
            SortKey::Calls => thread.calls,
            SortKey::Name => 0,
            SortKey::Callees | SortKey::FirstCall | SortKey::Gap | SortKey::P99 | SortKey::Max => {
                return None;
            }
        })
    }

    /// Each with its header. The times after the total add up to it.
    fn thread_cells(self, key: SortKey, thread: &ThreadRow) -> Vec<(&'static str, String)> {
        let (measured, events) = (self.profile.run.measured, &self.profile.events);
        let times = Times::of(&thread.total, thread.idle_ns, events);
        let weight = self.thread_weight(key, thread).unwrap_or(0);
        let mut cells = Vec::from_iter(match key {
            SortKey::Group(group) => Some((group.name(), time(weight, 1))),
            SortKey::Calls => Some(("calls", count(weight))),
            _ => None,
        });
        let mut columns = vec![("total", thread.total.wall_ns())];
        if measured.contains(Group::Kernel) {
            columns.push((Remainder::of(measured).name(), times.remainder_ns));
        }
        if Remainder::of(measured) == Remainder::User {
            columns.push(("kernel", times.kernel_ns));
        } else if Group::PARTS.into_iter().any(|it| it != Group::Sched && measured.contains(it)) {
            columns.push(("measured groups", times.kernel_ns));
        }
        if measured.contains(Group::Sched) {
            columns.extend([("for CPU", times.queued_ns), ("blocked", times.blocked_ns)]);
        }
        cells.extend(columns.into_iter().map(|(header, ns)| (header, time(ns, 1))));
        let place = ranked(&thread.total, events, Sink::blocked_in).into_iter().next();
        let is_idle = times.idle_ns > times.held_up_ns();
        let place = place.map(|(place, _)| place + if is_idle { " (idle)" } else { "" });
        cells.push(("<mostly in", place.unwrap_or_default()));
        cells
    }
}
