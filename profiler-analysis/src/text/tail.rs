//! Why a function's slowest calls were slow.

use ktau_core::Group;
use ktau_core::units::counted;

use super::{Page, Report};
use crate::figures::{number, signed, time};
use crate::sink::Sink;
use crate::tail::{NoTail, Tail};
use crate::totals::KEPT_CALLS;

impl Report<'_> {
    pub(super) fn tail(self, page: &mut Page, function: usize) -> Result<(), NoTail> {
        let kept = &self.totals.across[function].slowest;
        let has_waits = kept.iter().any(|(call, _)| !self.totals.waits.of_call(call).is_empty());
        let tail = match Tail::of(self.profile, self.totals, function) {
            Err(NoTail::OneCall(_)) if has_waits => None,
            tail => Some(tail?),
        };
        page.blank();
        page.title(&format!("Tail of {}", self.label(function)));
        let Some(tail) = tail else {
            page.paragraph("It ran only once, so there is no typical call to compare with.");
            self.slow_calls(page, kept.iter().map(|(call, thread)| (call, &**thread)).collect());
            return Ok(());
        };
        page.paragraph(&tail.explanation());
        self.waits_of_tail(page, &tail.slow_calls);
        let one_percent = tail.calls.div_ceil(100);
        let enough = one_percent.min(KEPT_CALLS as u64);
        if (tail.slow_calls.len() as u64) < enough {
            let kept = if enough == one_percent { "all" } else { "more" };
            page.paragraph(&format!(
                "The slowest 1% is {}: `--slowest {enough}` would keep {kept} of them.",
                counted(one_percent, "call")
            ));
        }
        self.latency_table(page, &[function]);

        let noticeable = tail
            .differences
            .iter()
            .filter(|row| row.slow_ns.max(row.typical_ns) > tail.slow_ns / 1000);
        let rows = noticeable.map(|row| {
            let events = match row.sink {
                Sink::User | Sink::Undivided => String::new(),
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
}

fn round(events: f64) -> f64 {
    (events * 100.0).round() / 100.0
}
