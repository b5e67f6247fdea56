//! What holds in every row of every report.

use std::collections::{BTreeSet, HashSet};

use crate::{Amount, Cost, GROUPS, Report, Thread};

/// More than the threads of any test add up to, and far less than a time that has wrapped around.
const YEAR_NS: u64 = 365 * 24 * 60 * 60 * 1_000_000_000;

pub(crate) fn check(report: &Report, is_window: bool) {
    assert_eq!(report.format, 1);
    let mut numbers = HashSet::new();
    for thread in &report.threads {
        let number = (thread.node, thread.context, thread.thread);
        assert!(numbers.insert(number), "two threads are numbered {number:?}");
        check_thread(thread, is_window);
    }
    for &(node, context, thread) in numbers.iter().filter(|(.., thread)| *thread > 0) {
        assert!(
            numbers.contains(&(node, context, thread - 1)),
            "a gap before {node}.{context}.{thread}"
        );
    }
}

fn check_thread(thread: &Thread, is_window: bool) {
    let fail = |row: &str, cost: &Cost, rule: &str| -> ! {
        panic!("broken in {row} of {}: {rule}\n{cost:#?}", thread.outline())
    };
    check_cost(&thread.total).unwrap_or_else(|rule| fail("the total", &thread.total, rule));
    if let Some(waits) = thread.more.get("waits").and_then(|waits| waits.as_array()) {
        let sum = |field| waits.iter().filter_map(|wait| wait[field].as_u64()).sum::<u64>();
        let blocked = thread.total.routine("SCHED", "blocked");
        if (sum("calls"), sum("time_ns")) != (blocked.calls, blocked.time_ns) {
            fail("the total", &thread.total, "the waits add up to the blocked time");
        }
    }
    let mut names = HashSet::new();
    for function in &thread.functions {
        let (name, total) = (&function.name, &function.total);
        for cost in [total, &function.own].into_iter().chain(&function.slowest) {
            check_cost(cost).unwrap_or_else(|rule| fail(name, cost, rule));
        }
        let place = ["file", "line"].map(|field| function.more.get(field).map(ToString::to_string));
        let mut rules = |place| {
            rule(names.insert((name, place)), "a function has one row")?;
            rule(
                function.calls > 0 || function.more["polls"] != 0 || is_window,
                "a function has calls or polls",
            )?;
            rule(fits([&function.own], total), "self lies within total")?;
            rule(fits([total], &thread.total), "a function lies within its thread")
        };
        rules(place).unwrap_or_else(|rule| fail(name, total, rule));
    }
    if !fits(thread.functions.iter().map(|function| &function.own), &thread.total) {
        fail("the total", &thread.total, "the functions' self costs lie within the thread's");
    }
}

fn rule(holds: bool, text: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(text) }
}

fn check_cost(cost: &Cost) -> Result<(), &'static str> {
    let listed: BTreeSet<_> = cost.groups.keys().map(String::as_str).collect();
    rule(listed == BTreeSet::from(GROUPS), "all ten groups are listed")?;
    rule(cost.wall_ns < YEAR_NS, "wall time is plausible")?;
    let (Some(user_ns), Some(kernel)) = (cost.user_ns, cost.groups["KERNEL"]) else {
        let unknown = cost.user_ns.is_none() && cost.groups.values().all(Option::is_none);
        return rule(unknown, "without the kernel, user time and every group are null");
    };
    rule(cost.wall_ns == user_ns + kernel.time_ns, "wall = user + KERNEL")?;

    let mut exclusive_ns = 0;
    for (name, group) in cost.groups.iter().filter(|(name, _)| *name != "KERNEL") {
        let routines = || cost.routines.iter().filter(|routine| routine.group == *name);
        let Some(group) = group else {
            rule(routines().count() == 0, "a group that was not measured has no routines")?;
            continue;
        };
        exclusive_ns += group.exclusive_ns;
        rule(group.exclusive_ns <= group.time_ns, "a group's exclusive time <= its time")?;
        rule(group.time_ns <= kernel.time_ns, "a group's time <= KERNEL")?;
        let of_routines = routines().map(|routine| routine.exclusive_ns).sum::<u64>();
        rule(of_routines == group.exclusive_ns, "a group's routines add up to it")?;
    }
    rule(kernel.time_ns == exclusive_ns, "KERNEL = the nine groups' exclusive time")?;
    for routine in &cost.routines {
        rule(routine.exclusive_ns <= routine.time_ns, "a routine's exclusive time <= its time")?;
        rule(routine.time_ns <= kernel.time_ns, "a routine's time <= KERNEL")?;
    }
    rule(cost.estimated_overhead_ns <= Some(cost.wall_ns), "overhead lies in wall time")?;
    rule(cost.estimated_unseen_kernel_ns <= Some(user_ns), "unseen kernel time lies in user time")
}

/// Whether `parts` together exceed `whole` in no figure.
fn fits<'a>(parts: impl IntoIterator<Item = &'a Cost>, whole: &Cost) -> bool {
    let mut left = figures(whole);
    parts.into_iter().all(|part| {
        let mut pairs = left.iter_mut().zip(figures(part));
        pairs.all(|(left, used)| left.checked_sub(used).map(|rest| *left = rest).is_some())
    })
}

fn figures(cost: &Cost) -> Vec<u64> {
    let groups = cost.groups.values().map(|group| group.unwrap_or_default());
    let groups =
        groups.flat_map(|Amount { calls, time_ns, exclusive_ns }| [calls, time_ns, exclusive_ns]);
    groups.chain([cost.wall_ns, cost.user_ns.unwrap_or(0)]).collect()
}
