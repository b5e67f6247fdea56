//! What the page knows of each function.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::event::EventTable;
use ktau_core::histogram::{Histogram, bounds_of};
use ktau_core::profile::Profile;
use ktau_core::text::printable;
use ktau_core::units::{count, duration};
use serde::Serialize;

use super::data::{Fact, Numbered, Routine, estimate_facts, given};
use crate::names::timestamp;
use crate::parts::{Parts, part_of, parts_of};
use crate::tail::Tail;
use crate::totals::Totals;

/// Explaining one function's tail walks every call path. This bounds the steps for all of them.
const TAIL_STEPS: usize = 4_000_000;
const LEAST_TAILS: usize = 10;
const SLOW_CALLS_SHOWN: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Profiled {
    name: String,
    calls: u64,
    total: Vec<u64>,
    own: Vec<u64>,
    groups: Vec<(usize, u64, u64)>,
    facts: Vec<Fact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lacks_paths: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<Latency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tail: Option<Explanation>,
    /// Time of day, thread and cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slowest: Vec<(String, String, Parts)>,
}

#[derive(Serialize)]
struct Latency {
    /// The least, p50, p90, p99 and the most.
    marks: [u64; 5],
    buckets: Vec<(u64, u64, u64)>,
}

#[derive(Serialize)]
struct Explanation {
    sentence: String,
    causes: Vec<(String, u64, u64, bool)>,
}

pub(super) fn profiled_functions(
    profile: &Profile,
    totals: &Totals,
    routines: &mut Numbered<Routine>,
) -> Vec<Profiled> {
    let events = &profile.events;
    let profiled = |index: usize| {
        let (function, row) = (&totals.tree.functions[index], &totals.flat[index]);
        let groups = row.total.groups(events);
        let groups =
            Group::PARTS.map(|group| (part_of(group), groups[group].calls, groups[group].time_ns));
        let slowest = totals.across[index].slowest.iter().take(SLOW_CALLS_SHOWN);
        let slowest = slowest.map(|(call, thread)| {
            (timestamp(call.started_unix_ns), thread.to_string(), parts_of(&call.cost, events))
        });
        Profiled {
            name: totals.label(index),
            calls: row.calls,
            total: packed(&row.total, events, routines),
            own: packed(&row.own, events, routines),
            groups: groups.into_iter().filter(|&(_, calls, ns)| calls > 0 || ns > 0).collect(),
            facts: facts(profile, totals, index),
            warnings: warnings(totals, index),
            lacks_paths: function.hidden_callees.is_some(),
            latency: latency(&function.durations),
            tail: None,
            slowest: slowest.collect(),
        }
    };
    let mut functions: Vec<_> = (0..totals.flat.len()).map(profiled).collect();

    let mut with_tails: Vec<_> =
        (1..functions.len()).filter(|&i| !functions[i].slowest.is_empty()).collect();
    with_tails.sort_by_cached_key(|&index| Reverse(totals.flat[index].total.wall_ns()));
    let most = LEAST_TAILS.max(TAIL_STEPS / totals.tree.nodes.len());
    for (place, index) in with_tails.into_iter().enumerate() {
        functions[index].tail = if place < most {
            Tail::of(profile, totals, index).ok().map(|tail| explanation(&tail, profile))
        } else {
            let sentence = "`ktau report --tail` explains this function's slow calls.".to_owned();
            Some(Explanation { sentence, causes: Vec::new() })
        };
    }
    functions
}

fn packed(cost: &Cost, events: &EventTable, routines: &mut Numbered<Routine>) -> Vec<u64> {
    let figures = cost.routines(events).into_iter().flat_map(|routine| {
        let place = routines.place(Routine::new(routine.group, &routine.name));
        [place, routine.amount.calls, routine.amount.time_ns, routine.amount.exclusive_ns]
    });
    [cost.user_ns].into_iter().chain(figures).collect()
}

fn facts(profile: &Profile, totals: &Totals, index: usize) -> Vec<Fact> {
    let (function, total) = (&totals.tree.functions[index], &totals.flat[index].total);
    let place = || printable(&format!("{}:{}", function.file, function.line));
    let threads = totals.across[index].threads;
    let facts = given([
        ("threads", (threads > 1).then(|| count(threads))),
        ("at", (!function.file.is_empty()).then(place)),
        ("measured by", function.probed.then(|| "probes".to_owned())),
        ("labels", (!function.labels.is_empty()).then(|| printable(&function.labels.join(", ")))),
        ("errors", (function.errors > 0).then(|| count(function.errors))),
        ("polls", (function.polls > 0).then(|| count(function.polls))),
        ("suspended", (function.polls > 0).then(|| duration(function.suspended_ns))),
    ]);
    let counters =
        total.counters(&profile.events).map(|(name, value)| (printable(name), count(value)));
    facts.chain(counters).chain(estimate_facts(profile, total)).collect()
}

fn warnings(totals: &Totals, index: usize) -> Vec<String> {
    let function = &totals.tree.functions[index];
    let unwound = || {
        format!("Calls left without a stop, whose end is not exact: {}.", count(function.unwound))
    };
    let throttled =
        "Switched off part of the way, for being tiny and hot: later calls are missing.";
    let open = "A call was still running at the end. It is counted.";
    let warnings = [
        function.throttled.then(|| throttled.to_owned()),
        (function.unwound > 0).then(unwound),
        (totals.flat[index].open && index != 0).then(|| open.to_owned()),
    ];
    warnings.into_iter().flatten().collect()
}

fn latency(durations: &Histogram) -> Option<Latency> {
    let (least, most) = durations.range_ns?;
    let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|fraction| durations.quantile_ns(fraction));
    let buckets = durations.buckets().iter().map(|&(bucket, calls)| {
        let (low, high) = bounds_of(bucket.into());
        (low.max(least), high.min(most), calls)
    });
    Some(Latency { marks: [least, p50?, p90?, p99?, most], buckets: buckets.collect() })
}

fn explanation(tail: &Tail, profile: &Profile) -> Explanation {
    let is_known = profile.run.measured.contains(Group::Kernel);
    let causes =
        tail.differences.iter().filter(|it| is_known && it.excess_ns() > tail.slow_ns / 1000);
    let causes = causes.map(|it| (it.sink.to_string(), it.typical_ns, it.slow_ns, it.blamed));
    Explanation { sentence: tail.explanation(), causes: causes.collect() }
}
