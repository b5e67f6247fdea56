//! What the page knows of each function.

use std::borrow::Cow;
use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::histogram::{Histogram, bounds_of};
use ktau_core::model::profile::{Origin, Profile, SlowCall};
use ktau_core::text::printable;
use ktau_core::units::{count, duration};
use serde::Serialize;

use super::facts::{Fact, estimate_facts, given};
use super::leaves::Packer;
use crate::caveats::dominating_estimates;
use crate::chain::Chain;
use crate::coverage::Coverage;
use crate::names::{source_place, timestamp};
use crate::sink::breakdown_text;
use crate::tail::Tail;
use crate::totals::Totals;
use crate::waits::main_holdups;

/// Explaining one function's tail walks every call path. This bounds the steps for all of them.
const TAIL_STEPS: usize = 4_000_000;
const LEAST_TAILS: usize = 10;
const SLOW_CALLS_SHOWN: usize = 5;
const CAUSES_SHOWN: usize = 3;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Profiled {
    name: String,
    /// Whether it comes from stacks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    frame: bool,
    /// Whether the estimates dominate its own cost, that with its library calls, and its total.
    #[serde(skip_serializing_if = "Option::is_none")]
    dominated: Option<[bool; 3]>,
    facts: Vec<Fact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// The cost of its callees, if it comes from a flat profile, which has no paths for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    hidden: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    throttled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<Latency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tail: Option<Explanation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slowest: Vec<Slow>,
}

impl Profiled {
    /// One that stands for others, and so has no calls.
    pub fn placeholder(name: &str, meaning: &str) -> Self {
        Self { name: name.into(), frame: true, warnings: vec![meaning.into()], ..Self::default() }
    }
}

#[derive(Serialize)]
struct Slow {
    time: u64,
    at: String,
    thread: String,
    /// Empty if the kernel was not measured.
    cause: String,
    chains: Vec<Chain>,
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

/// `with_libraries` has each function's own cost with that of its library calls.
pub(super) fn profiled_functions(
    profile: &Profile,
    totals: &Totals,
    with_libraries: &[Cow<Cost>],
    packer: &Packer,
) -> Vec<Profiled> {
    let profiled = |index: usize| {
        let (function, row) = (&totals.tree.functions[index], &totals.flat[index]);
        let slowest = totals.across[index].slowest.iter().take(SLOW_CALLS_SHOWN);
        let slowest = slowest.map(|(call, thread)| slow(profile, totals, call, thread));
        let dominated = [&row.own, &with_libraries[index], &row.total]
            .map(|cost| dominating_estimates(profile, cost, function.is_frame()).is_some());
        Profiled {
            name: totals.label(index),
            throttled: function.throttled,
            frame: function.is_frame(),
            dominated: dominated.contains(&true).then_some(dominated),
            facts: facts(profile, totals, index),
            warnings: warnings(profile, totals, index),
            hidden: function
                .hidden_callees
                .as_ref()
                .map(|it| packer.packed(&it.1, &Cost::default())),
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

fn slow(profile: &Profile, totals: &Totals, call: &SlowCall, thread: &str) -> Slow {
    // The cause says all that is known of the others.
    let waits = totals.waits.of_call(call).iter().filter(|wait| wait.reason.is_explained());
    let holdups = main_holdups(waits);
    let is_known = profile.run.measured.contains(Group::Kernel);
    Slow {
        time: call.cost.wall_ns(),
        at: timestamp(call.started_unix_ns),
        thread: thread.to_owned(),
        cause: if is_known {
            breakdown_text(&call.cost, profile, CAUSES_SHOWN)
        } else {
            String::new()
        },
        chains: holdups.iter().map(|it| Chain::of(it, totals.processes.len() > 1)).collect(),
    }
}

fn facts(profile: &Profile, totals: &Totals, index: usize) -> Vec<Fact> {
    let (function, total) = (&totals.tree.functions[index], &totals.flat[index].total);
    let threads = totals.across[index].threads;
    let has_modes = function.is_frame() && profile.run.samples_kernel();
    let facts = given([
        ("threads", (threads > 1).then(|| count(threads))),
        ("at", source_place(function)),
        ("in", (!function.object.is_empty()).then(|| printable(&function.object))),
        ("inlined", (function.origin == Origin::InlinedFrame).then(|| "yes".to_owned())),
        ("samples", function.is_frame().then(|| count(total.samples))),
        ("of them in the kernel", has_modes.then(|| count(total.kernel_samples))),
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

fn warnings(profile: &Profile, totals: &Totals, index: usize) -> Vec<String> {
    let function = &totals.tree.functions[index];
    let unwound = || {
        format!("Calls left without a stop, whose end is not exact: {}.", count(function.unwound))
    };
    let open = "A call was still running at the end. It is counted.";
    let warnings = [
        Coverage::of(function).map(|coverage| coverage.sentence("It", &profile.run)),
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
