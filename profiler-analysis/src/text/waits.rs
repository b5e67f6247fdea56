//! What threads waited for, and their failed system calls and their I/O.

use std::sync::Arc;

use ktau_core::model::profile::SlowCall;
use ktau_core::model::waits::{Single, Wait};
use ktau_core::text::printable;
use ktau_core::units::{bytes, count, duration, percent};

use super::{Page, Report, Table, WaitChoice, left_out};
use crate::chain::{Chain, callers, occurrences};
use crate::figures::time;
use crate::names::timestamp;
use crate::waits::{Holdup, holdups, main_holdups, total_ns};

/// In the default report.
const FEW: usize = 3;
const SINGLES_SHOWN: usize = 5;

/// The cells of the bar beside each step of a chain.
const BAR_WIDTH: u64 = 10;

impl Report<'_> {
    /// For the default report.
    pub(super) fn top_waits(self, page: &mut Page) {
        let rows = self.totals.waits.rows.iter().flatten();
        let slow = holdups(rows.filter(|row| !row.reason.is_idle && self.is_allowed(row)));
        // What hardly matters is left to the view of its own.
        let least_ns = self.totals.threads.iter().map(|it| it.total.wall_ns() / 1000).max();
        let notable = slow.iter().filter(|holdup| Some(holdup.wait.time_ns) >= least_ns);
        let shown = Vec::from_iter(notable.take(FEW.min(self.order.limit())));
        if !shown.is_empty() {
            page.blank();
            page.title("What held threads up");
            shown.iter().for_each(|holdup| self.holdup(page, holdup, slow[0].wait.time_ns));
            left_out(page, slow.len(), shown.len(), "cause", "--waits");
        }
    }

    pub(super) fn waits(self, page: &mut Page, rows: &[Wait], choice: &WaitChoice) {
        let is_chosen = |row: &Wait| {
            let function = choice.function.as_ref();
            self.is_allowed(row) && function.is_none_or(|it| row.reason.stack.contains(it))
        };
        let rows = Vec::from_iter(rows.iter().filter(|row| is_chosen(row)));
        let of = |wanted: fn(&Wait) -> bool| rows.iter().copied().filter(move |row| wanted(row));
        let (all_ns, idle_ns) = (total_ns(of(|_| true)), total_ns(of(|row| row.reason.is_idle)));
        let within = choice.function.as_ref().map(|it| format!(" in {}", printable(it)));
        let within = within.unwrap_or_default();
        page.blank();
        if rows.is_empty() {
            page.paragraph(&format!("No thread was blocked{within}."));
        } else {
            page.paragraph(&format!(
                "Threads were blocked{within} for {}: held up for {}, and idle for {}. {} of that \
             has an object or a waker.",
                duration(all_ns),
                duration(all_ns.saturating_sub(idle_ns)),
                duration(idle_ns),
                percent(total_ns(of(|row| row.reason.is_explained())), all_ns),
            ));
        }
        // Whoever asks about one function wants all that it waited for.
        let with_idle = choice.with_idle || choice.function.is_some();
        self.holdups(page, "What held threads up", of(|row| !row.reason.is_idle));
        if with_idle {
            self.holdups(page, "Idle waits", of(|row| row.reason.is_idle));
        }
        let chosen = |singles: &'_ [(Single, Arc<str>)]| {
            let is_shown = |wait: &Wait| is_chosen(wait) && (with_idle || !wait.reason.is_idle);
            Vec::from_iter(singles.iter().filter(|(single, _)| is_shown(&single.wait)).cloned())
        };
        self.longest_waits(page, &chosen(&self.totals.waits.longest));
        self.longest_syscalls(page, &chosen(&self.totals.waits.longest_syscalls));
        if idle_ns > 0 && !with_idle {
            page.blank();
            page.paragraph(
                "A thread is idle while it has no request in hand, and waits for a client, for \
                 input, for a condition, for a child or for the clock: see --waits --idle",
            );
        }
    }

    fn is_allowed(self, row: &Wait) -> bool {
        self.order.allows(&printable(row.reason.function().unwrap_or_default()))
    }

    fn has_processes(self) -> bool {
        self.totals.processes.len() > 1
    }

    fn holdups<'a>(self, page: &mut Page, heading: &str, rows: impl Iterator<Item = &'a Wait>) {
        let mut holdups = holdups(rows);
        holdups.retain(|holdup| holdup.wait.time_ns >= self.order.least_ns);
        if !holdups.is_empty() {
            page.blank();
            page.title(heading);
        }
        for holdup in holdups.iter().take(self.order.limit()) {
            self.holdup(page, holdup, holdups[0].wait.time_ns);
        }
        left_out(page, holdups.len(), self.order.limit(), "cause", "--top 0");
    }

    fn holdup(self, page: &mut Page, holdup: &Holdup, full_ns: u64) {
        self.chain(page, "", holdup, full_ns);
        page.item(&" ".repeat(BAR_WIDTH as usize + 3), &occurrences(&holdup.wait));
    }

    /// A line for each step, under the one that it held up and beside a bar of its time.
    fn chain(self, page: &mut Page, indent: &str, holdup: &Holdup, full_ns: u64) {
        let chain = Chain::of(holdup, self.has_processes());
        let clauses = chain.clauses();
        for (step, clause) in clauses.iter().enumerate() {
            let ns = chain.links.get(step).map_or(0, |it| it.time_ns.saturating_add(it.queued_ns));
            let cells = ns.div_ceil((full_ns / BAR_WIDTH).max(1)).min(BAR_WIDTH);
            let bar = format!("{:width$}", "█".repeat(cells as usize), width = BAR_WIDTH as usize);
            let branch = step.checked_sub(1).map(|depth| "  ".repeat(depth) + "└ ");
            let comma = if step + 1 < clauses.len() { "," } else { "" };
            let lead = format!("{indent}{bar} {}", branch.unwrap_or_default());
            page.item(&lead, &format!("{clause}{comma}"));
        }
    }

    fn singles_shown(self) -> usize {
        self.order.top.map_or(usize::MAX, |top| top.min(SINGLES_SHOWN))
    }

    fn longest_waits(self, page: &mut Page, singles: &[(Single, Arc<str>)]) {
        if !singles.is_empty() {
            page.blank();
            page.title("Longest waits");
        }
        for (Single { started_unix_ns, wait }, thread) in singles.iter().take(self.singles_shown())
        {
            let (length, start) = (duration(wait.time_ns), timestamp(*started_unix_ns));
            page.paragraph(&format!("{length} at {start} in {thread}"));
            page.paragraph(&format!("    {}", callers(&wait.reason)));
            self.waits_of_calls(page, [wait]);
        }
        left_out(page, singles.len(), self.singles_shown(), "wait", "--top 0");
    }

    fn longest_syscalls(self, page: &mut Page, singles: &[(Single, Arc<str>)]) {
        let mut table = Table::new(["time", "<at", "<call", "<thread", "function < callers"]);
        for (Single { started_unix_ns, wait }, thread) in singles.iter().take(self.singles_shown())
        {
            let (at, call) = (timestamp(*started_unix_ns), printable(&wait.reason.routine));
            table.row([time(wait.time_ns, 1), at, call, thread.to_string()], callers(&wait.reason));
        }
        page.table("Longest system calls", table);
        left_out(page, singles.len(), self.singles_shown(), "call", "--top 0");
    }

    /// The main ones, indented.
    pub(super) fn waits_of_calls<'a>(
        self,
        page: &mut Page,
        rows: impl IntoIterator<Item = &'a Wait>,
    ) {
        let holdups = main_holdups(rows);
        for holdup in &holdups {
            self.chain(page, "    ", holdup, holdups[0].wait.time_ns);
        }
    }

    /// For the view of one function.
    pub(super) fn waits_in(self, page: &mut Page, function: usize) {
        let name = &self.totals.tree.functions[function].name;
        let rows = self.totals.waits.rows.iter().flatten();
        let rows = Vec::from_iter(rows.filter(|row| row.reason.stack.contains(name)));
        if total_ns(rows.iter().copied()) > self.totals.flat[function].total.wall_ns() / 100 {
            page.blank();
            page.title("Its main waits, with callees");
            self.waits_of_calls(page, rows);
        }
    }

    /// The callees and the waits that these calls spent a notable time in.
    pub(super) fn waits_of_tail(self, page: &mut Page, calls: &[(SlowCall, Arc<str>)]) {
        let rows = || calls.iter().flat_map(|(call, _)| self.totals.waits.of_call(call));
        let wall_ns =
            calls.iter().map(|(call, _)| call.cost.wall_ns()).fold(0, u64::saturating_add);
        if total_ns(rows()) > wall_ns / 10 {
            let which = if calls.len() > 1 { "In those calls together" } else { "In that call" };
            page.paragraph(&format!("{which}:"));
            self.waits_of_calls(page, rows());
        }
    }

    pub(super) fn io(self, page: &mut Page) {
        let waits = &self.totals.waits;
        let rows = waits.io.iter().flatten().map(|row| {
            let moved = if row.bytes > 0 { bytes(row.bytes) } else { String::new() };
            let cells =
                vec![time(row.time_ns, 1), count(row.calls), moved, printable(&row.routine)];
            (cells, printable(&row.object))
        });
        self.order.table(page, "I/O", &["time", "calls", "bytes", "<call", "file or peer"], rows);
        self.errors(page);
        let notes = [
            waits.errors.as_ref().is_some_and(Vec::is_empty).then_some("No system call failed."),
            waits.io.as_ref().is_some_and(Vec::is_empty).then_some("Nothing was read or written."),
            waits.io.is_none().then_some("For each file's and peer's I/O, profile with `--io`."),
        ];
        for note in notes.into_iter().flatten() {
            page.blank();
            page.paragraph(note);
        }
    }

    pub(super) fn errors(self, page: &mut Page) {
        let rows = self.totals.waits.errors.iter().flatten();
        let rows =
            rows.map(|it| (vec![count(it.calls), printable(&it.errno)], printable(&it.routine)));
        self.order.table(page, "Failed system calls", &["calls", "<errno", "call"], rows);
    }
}
