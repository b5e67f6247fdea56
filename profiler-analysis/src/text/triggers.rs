//! What happened around the calls and waits that fired a trigger.

use std::cmp::Reverse;
use std::ops::Range;

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::profile::Thread;
use ktau_core::model::waits::Wait;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration};
use ktau_history::capture::{Activity, Capture, Firing, Slice};

use super::{Page, Table};
use crate::chain::Chain;
use crate::history::local_time;
use crate::sink::breakdown_text;
use crate::waits::holdups;

/// Of a capture's firings, and of the rows of each list about one.
const FEW: usize = 3;

pub fn write(page: &mut Page, capture: &Capture) {
    let Capture { profile, timeline } = capture;
    let fired = (timeline.firings.len() as u64).saturating_add(timeline.firings_left_out);
    page.blank();
    page.title(&format!(
        "=== {} from {}: {}, {}",
        duration(profile.run.duration_ns),
        local_time(profile.run.started_unix_ns),
        counted(profile.threads.len() as u64, "thread"),
        counted(fired, "firing")
    ));
    for firing in timeline.firings.iter().take(FEW) {
        write_firing(page, capture, firing);
    }
    if let Some(more @ 1..) = fired.checked_sub(FEW as u64) {
        page.blank();
        page.paragraph(&format!("... and {} shorter", count(more)));
    }
}

fn write_firing(page: &mut Page, capture: &Capture, firing: &Firing) {
    let Capture { profile, timeline } = capture;
    let thread = &profile.threads[firing.thread];
    let times = firing.started_unix_ns..firing.started_unix_ns.saturating_add(firing.time_ns);
    page.blank();
    page.paragraph(&format!(
        "{} took {} in {}, from {}, and fired '{}'.",
        printable(&firing.name),
        duration(firing.time_ns),
        label(thread),
        local_time(times.start),
        printable(&firing.trigger)
    ));
    if times.start < profile.run.started_unix_ns {
        page.paragraph("The capture had no room for its beginning.");
    } else {
        let cost = cost_within(&timeline.slices[firing.thread], &times);
        page.paragraph(&format!("Its time: {}.", breakdown_text(&cost, profile, FEW)));
    }
    write_waits(page, "", &waits_within(thread, &times));

    let others = || (0..profile.threads.len()).filter(|&index| index != firing.thread);
    let mut waits =
        Vec::from_iter(others().flat_map(|it| waits_within(&profile.threads[it], &times)));
    waits.retain(|wait| !wait.reason.is_idle);
    write_waits(page, "In other threads, ", &waits);
    write_calls(page, capture, others(), &times);
}

fn label(Thread { name, pid, tid, cgroup, .. }: &Thread) -> String {
    let tid = if tid == pid { String::new() } else { format!(", tid {tid}") };
    let cgroup = cgroup.iter().filter(|path| *path != "/").map(|path| format!(", {path}"));
    printable(&format!("{name} (pid {pid}{tid}{})", String::from_iter(cgroup)))
}

fn overlap_ns(start_ns: u64, time_ns: u64, times: &Range<u64>) -> u64 {
    start_ns.saturating_add(time_ns).min(times.end).saturating_sub(start_ns.max(times.start))
}

/// A program's clock differs from the kernel's by microseconds, so an event goes by its middle.
fn cost_within(slices: &[Slice], times: &Range<u64>) -> Cost {
    let mut cost = Cost::default();
    for &Slice(activity, start_ns, time_ns) in slices {
        if let Activity::Kernel(event, exclusive_ns) = activity
            && time_ns <= times.end - times.start
            && times.contains(&start_ns.saturating_add(time_ns / 2))
        {
            cost.add_event(event, Amount { calls: 1, time_ns, exclusive_ns });
        }
    }
    cost.set_wall_ns(times.end - times.start);
    cost
}

/// Those that lie there for the most part.
fn waits_within<'a>(thread: &'a Thread, times: &Range<u64>) -> Vec<&'a Wait> {
    let singles = thread.waits.iter().flat_map(|waits| &waits.longest);
    let within = singles
        .filter(|it| overlap_ns(it.started_unix_ns, it.wait.time_ns, times) > it.wait.time_ns / 2);
    within.map(|single| &single.wait).collect()
}

fn write_waits(page: &mut Page, lead: &str, waits: &[&Wait]) {
    for holdup in holdups(waits.iter().copied()).iter().take(FEW) {
        page.item("  ", &format!("{lead}{}", Chain::of(holdup, true).sentence()));
    }
}

fn write_calls(
    page: &mut Page,
    capture: &Capture,
    threads: impl Iterator<Item = usize>,
    times: &Range<u64>,
) {
    let Capture { profile, timeline } = capture;
    // Of the calls that cover as much, the innermost tells most.
    let innermost = |thread: usize| {
        let calls =
            timeline.slices[thread].iter().filter_map(|&Slice(activity, start_ns, time_ns)| {
                let Activity::Call(function) = activity else { return None };
                Some((overlap_ns(start_ns, time_ns, times), Reverse(time_ns), function, thread))
            });
        calls.max().filter(|&(overlap_ns, ..)| overlap_ns > 0)
    };
    let mut calls = Vec::from_iter(threads.filter_map(innermost));
    calls.sort_by_key(|&call| Reverse(call));
    let mut table = Table::new(["meanwhile", "in all", "call"]);
    for &(overlap_ns, Reverse(time_ns), function, thread) in calls.iter().take(FEW) {
        let name = printable(&timeline.functions[function as usize]);
        table.row(
            [overlap_ns, time_ns].map(duration),
            format!("{name} in {}", label(&profile.threads[thread])),
        );
    }
    if !calls.is_empty() {
        page.table("Calls of other threads", table);
    }
}
