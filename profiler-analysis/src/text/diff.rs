//! Two runs side by side, largest change first.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::profile::Profile;
use ktau_core::text::printable;
use ktau_core::units::{count, duration, percent};

use super::{Order, Page, header, left_out};
use crate::caveats;
use crate::diff::{Diff, LeftOut, Side};
use crate::figures::{signed, time};
use crate::names::{brief, command_line};
use crate::overview::Overview;
use crate::times::Times;

pub fn write(page: &mut Page, runs: [(Profile, Overview); 2], order: &Order) {
    for ((profile, overview), side) in runs.iter().zip(["Before", "After"]) {
        page.title(&format!(
            "{side}: {} ({})",
            command_line(profile),
            duration(profile.run.duration_ns)
        ));
        header::caveats(page, profile);
        let launcher = caveats::of_launcher(profile, &overview.launcher);
        for note in launcher.into_iter().chain(caveats::of_stacks(profile, &overview.totals)) {
            page.paragraph(&note);
        }
    }
    let diff = &Diff(runs.map(|(profile, overview)| (profile, overview.totals)));
    let times = diff.0.each_ref().map(|(profile, totals)| totals.times(profile));
    let changes = Changes::of(diff, order);
    page.blank();
    opening(page, diff, times, &changes, order);
    groups(page, diff, times);
    functions(page, diff, changes, order);

    let mut routines: Vec<_> =
        diff.routines().into_iter().filter(|(_, [before, after])| before != after).collect();
    routines.sort_by_key(|(_, [before, after])| {
        Reverse(before.exclusive_ns.abs_diff(after.exclusive_ns))
    });
    let rows = routines.into_iter().map(|((group, name), amounts)| {
        let cells = change(
            Some(amounts.map(|amount| amount.calls)),
            amounts.map(|amount| amount.exclusive_ns),
        );
        (cells, format!("{} {}", group.name(), printable(&name)))
    });
    order.table(
        page,
        &format!("Kernel routines{}", without(diff)),
        &["calls", "before", "after", "change", "", "routine"],
        rows,
    );
}

/// A change stands out if it is one part in this many of the larger run's active time,
const LEAST_PART: u64 = 20;
/// and this long.
const LEAST_NS: u64 = 1_000_000;

fn without(diff: &Diff) -> &'static str {
    match diff.left_out() {
        LeftOut::Idle => ", without idle waits",
        LeftOut::Blocked => ", without blocked time",
        LeftOut::Nothing => "",
    }
}

/// The times that both runs know, on the CPU first.
fn states(diff: &Diff, times: [Times; 2]) -> Vec<(&'static str, [u64; 2])> {
    if !diff.compares(Group::Sched) {
        let wall_ns = diff.0.each_ref().map(|(_, totals)| totals.whole().wall_ns());
        return vec![("on or off the CPU", wall_ns)];
    }
    let both = |figure: fn(&Times) -> Option<u64>| Some([figure(&times[0])?, figure(&times[1])?]);
    let idle_ns = both(|it| it.idle_ns);
    let states = [
        ("on the CPU", both(|it| Some(it.on_cpu_ns()))),
        ("held up", both(Times::held_up_ns)),
        ("waiting for a CPU", both(|it| Some(it.queued_ns))),
        ("idle", idle_ns),
        ("blocked", both(|it| Some(it.blocked_ns)).filter(|_| idle_ns.is_none())),
    ];
    states.into_iter().filter_map(|(name, ns)| Some((name, ns?))).collect()
}

fn opening(page: &mut Page, diff: &Diff, times: [Times; 2], changes: &Changes, order: &Order) {
    let least_ns = (times[0].active_ns().max(times[1].active_ns()) / LEAST_PART).max(LEAST_NS);
    let states = states(diff, times).into_iter().enumerate();
    let notable = states.filter(|&(place, (name, [before, after]))| {
        place == 0 || name != "idle" && before.abs_diff(after) >= least_ns
    });
    let clauses = notable.map(|(_, (name, ns))| {
        let [before, after] = ns.map(duration);
        let change = Some(relative(ns)).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
        format!("{name} went from {before} to {after}{}", change.unwrap_or_default())
    });
    page.item("  ", &format!("The time {}.", Vec::from_iter(clauses).join("; the time ")));
    // A time per call cannot be set against that of the run.
    if order.per_call {
        return;
    }
    let places =
        if diff.compares(Group::Sched) { [" on the CPU", " off the CPU"] } else { [""; 2] };
    let largest = [0, 1].map(|side| {
        let change = changes.rows.iter().max_by_key(|it| it.size_ns(side))?;
        let [before_ns, after_ns] = change.ns[side];
        let mostly =
            change.mostly.as_ref().filter(|_| side == 0).map(|it| format!(", mostly {it}"));
        (change.size_ns(side) >= least_ns).then(|| {
            let (name, by) = (brief(&change.name), signed(before_ns, after_ns));
            format!("{name} changed most{}, by {by}{}.", places[side], mostly.unwrap_or_default())
        })
    });
    if largest == [None, None] {
        page.item("  ", "No function's change stands out.");
    }
    largest.iter().flatten().for_each(|text| page.item("! ", text));
}

fn groups(page: &mut Page, diff: &Diff, times: [Times; 2]) {
    let wholes = diff.0.each_ref().map(|(_, totals)| totals.whole());
    let (switches, running): (Vec<_>, Vec<_>) =
        parts(diff, wholes).into_iter().partition(|part| part.0 == Group::Sched.name());
    let row = |(name, amounts): (&str, [Amount; 2]), indent: &str| {
        let calls = Group::from_name(name).map(|_| amounts.map(|amount| amount.calls));
        let cells = change(calls, amounts.map(|amount| amount.exclusive_ns));
        (amounts != [Amount::default(); 2]).then(|| (cells, format!("{indent}{name}")))
    };
    let mut states = states(diff, times).into_iter();
    let mut rows =
        Vec::from_iter(states.next().map(|(name, ns)| (change(None, ns), name.to_owned())));
    rows.extend(running.into_iter().filter_map(|part| row(part, "  ")));
    rows.extend(switches.into_iter().filter_map(|part| row(part, "off the CPU: ")));
    let off_cpu = states.filter(|(_, ns)| *ns != [0; 2]);
    rows.extend(off_cpu.map(|(name, ns)| (change(None, ns), format!("  {name}"))));
    let headers = ["calls", "before", "after", "change", "", "exclusive time"];
    Order::default().table(page, "Groups", &headers, rows);
}

struct Change {
    name: String,
    /// On the CPU and off it, each before and after.
    ns: [[u64; 2]; 2],
    /// The part that moved most on the CPU, such as `SYSCALL +1.00 ms`.
    mostly: Option<String>,
    cells: Vec<String>,
}

impl Change {
    fn size_ns(&self, side: usize) -> u64 {
        self.ns[side][0].abs_diff(self.ns[side][1])
    }
}

/// Those of the functions.
struct Changes {
    /// The largest first.
    rows: Vec<Change>,
    throttled: Vec<String>,
    lacks_calls: bool,
}

impl Changes {
    fn of(diff: &Diff, order: &Order) -> Self {
        let absent = Side { calls: Some(0), ..Side::default() };
        let root = diff.0[0].1.label(0);
        let mut changes = Vec::new();
        let (mut throttled, mut lacks_calls) = (Vec::new(), false);
        for (mut name, rows) in diff.functions().into_iter().filter(|(name, _)| order.allows(name))
        {
            for (((profile, _), row), run) in diff.0.iter().zip(&rows).zip(["Before", "After"]) {
                let coverage = row.as_ref().and_then(|row| row.coverage);
                throttled.extend(
                    coverage.map(|it| format!("{run}: {}", it.sentence(&name, &profile.run))),
                );
            }
            name += match rows {
                [None, _] => " [new]",
                [_, None] => " [gone]",
                _ => "",
            };
            let rows = rows.each_ref().map(|row| row.as_ref().unwrap_or(&absent));
            if rows.iter().any(|row| row.coverage.is_some()) {
                name += " [throttled]";
            }
            let calls = rows[0].calls.zip(rows[1].calls).map(<[u64; 2]>::from);
            if order.per_call && calls.is_none() {
                lacks_calls = true;
                continue;
            }
            let costs =
                rows.map(|row| if order.inclusive { &row.active_total } else { &row.active_own });
            let scaled = |ns: [u64; 2]| {
                [0, 1].map(|side| ns[side] / order.divisor(rows[side].calls.unwrap_or(1)))
            };
            let wall_ns = scaled(costs.map(Cost::wall_ns));
            let moves = parts(diff, costs).into_iter();
            let moves =
                moves.map(|(part, amounts)| (part, scaled(amounts.map(|a| a.exclusive_ns))));
            let (off_cpu, on_cpu): (Vec<_>, Vec<_>) =
                moves.filter(|(_, ns)| ns[0] != ns[1]).partition(|it| it.0 == Group::Sched.name());
            let off_cpu_ns = off_cpu.first().map_or([0; 2], |it| it.1);
            let on_cpu_ns = [0, 1].map(|run| wall_ns[run].saturating_sub(off_cpu_ns[run]));
            let largest = on_cpu.into_iter().max_by_key(|(_, ns)| ns[0].abs_diff(ns[1]));
            if calls.is_some_and(|[before, after]| before != after)
                || wall_ns[0] != wall_ns[1]
                || largest.is_some()
            {
                let calls = calls.filter(|_| name != root);
                let mut cells = change(calls, wall_ns);
                for (cell, cost) in cells[1..].iter_mut().zip(costs) {
                    cell.insert_str(0, cost.sampled_mark());
                }
                let mostly = largest.map(|(part, ns)| format!("{part} {}", signed(ns[0], ns[1])));
                let off_cpu = off_cpu.first().map(|(_, ns)| signed(ns[0], ns[1]));
                cells.extend([off_cpu, mostly.clone()].map(Option::unwrap_or_default));
                changes.push(Change { name, ns: [on_cpu_ns, off_cpu_ns], mostly, cells });
            }
        }
        changes.sort_by_key(|change| Reverse(change.size_ns(0).saturating_add(change.size_ns(1))));
        Self { rows: changes, throttled, lacks_calls }
    }
}

fn functions(page: &mut Page, diff: &Diff, changes: Changes, order: &Order) {
    let Changes { rows: changes, throttled, lacks_calls } = changes;
    if lacks_calls {
        page.blank();
        page.paragraph("Functions that come from stacks have no calls, and are left out.");
    } else if changes.is_empty() {
        page.blank();
        page.paragraph("No function changed.");
    }
    let heading = format!(
        "Functions, {} time{}{}",
        if order.inclusive { "total" } else { "self" },
        if order.per_call { " per call" } else { "" },
        without(diff)
    );
    let headers =
        ["calls", "before", "after", "change", "", "off CPU", "<on CPU, mostly", "function"];
    order.table(
        page,
        &heading,
        &headers,
        changes.into_iter().map(|change| (change.cells, change.name)),
    );
    for sentence in throttled.iter().take(order.limit()) {
        page.warning(sentence);
    }
    left_out(page, throttled.len(), order.limit(), "throttled function", "--top 0");
}

/// The remainder and the groups that both runs measured.
fn parts(diff: &Diff, costs: [&Cost; 2]) -> Vec<(&'static str, [Amount; 2])> {
    let groups = [0, 1].map(|side| costs[side].groups(&diff.0[side].0.events));
    let rest = costs.map(|cost| Amount { exclusive_ns: cost.user_ns, ..Amount::default() });
    let compared = Group::PARTS.into_iter().filter(|&group| diff.compares(group));
    let kernel = compared.map(|group| (group.name(), groups.map(|groups| groups[group])));
    diff.remainder().map(|name| (name, rest)).into_iter().chain(kernel).collect()
}

fn change(calls: Option<[u64; 2]>, [before_ns, after_ns]: [u64; 2]) -> Vec<String> {
    let calls = match calls {
        None => String::new(),
        Some([before, after]) if before == after => count(before),
        Some([before, after]) => format!("{} → {}", count(before), count(after)),
    };
    let relative = relative([before_ns, after_ns]);
    vec![calls, time(before_ns, 1), time(after_ns, 1), signed(before_ns, after_ns), relative]
}

fn relative([before_ns, after_ns]: [u64; 2]) -> String {
    match before_ns.abs_diff(after_ns) {
        _ if before_ns == 0 || before_ns == after_ns => String::new(),
        _ if after_ns / 3 >= before_ns => format!("{:.1}x", after_ns as f64 / before_ns as f64),
        ns => format!("{}{}", if after_ns > before_ns { '+' } else { '-' }, percent(ns, before_ns)),
    }
}
