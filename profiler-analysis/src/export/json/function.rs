//! A function whose calls were counted, and one that was found on stacks.

use ktau_core::model::cost::Cost;
use ktau_core::model::histogram::{Histogram, bounds_of};
use ktau_core::model::profile::{CallTree, Function, Origin, Profile, SlowCall};
use ktau_core::model::tree::FlatRow;
use ktau_core::model::waits::Waits;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::cost::CostJson;
use super::value::{Lazy, entries};
use super::waits;
use crate::names::kind_name;

/// The innermost names that a slow call's path spells out. With all of them, the output would grow
/// with the square of the depth.
const LONGEST_PATH: usize = 128;

pub(super) struct FunctionJson<'a> {
    pub part: &'a Profile,
    pub tree: &'a CallTree,
    /// Of the tree's nodes.
    pub depths: &'a [u32],
    pub function: &'a Function,
    pub row: &'a FlatRow,
    pub waited: Option<&'a Waits>,
}

#[derive(serde::Serialize)]
struct SlowCallJson<'a> {
    #[serde(flatten)]
    cost: CostJson<'a>,
    started_unix_ns: u64,
    path: Vec<&'a str>,
    depth: u32,
    /// Into the thread's `paths`.
    path_index: Option<u32>,
    waits: Option<Value>,
}

impl Serialize for FunctionJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { part, tree, depths, function, row, waited } = *self;
        let slow_call = |call| {
            let &SlowCall { started_unix_ns, node, ref cost } = call;
            let name =
                |node: usize| tree.functions[tree.nodes[node].function as usize].name.as_str();
            let mut path: Vec<&str> =
                tree.path_up(node as usize).take(LONGEST_PATH).map(name).collect();
            path.reverse();
            SlowCallJson {
                cost: CostJson(part, cost),
                started_unix_ns,
                path,
                depth: depths[node as usize],
                path_index: node.checked_sub(1),
                waits: waited.map(|it| waits::waits(it.of_call(started_unix_ns, cost.wall_ns()))),
            }
        };
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "name": function.name,
            "file": known(&function.file),
            "line": function.known_line(),
            "object": known(&function.object),
            "calls": row.calls,
            "subcalls": row.subcalls,
            "open": row.open,
            "total": CostJson(part, &row.total),
            "self": CostJson(part, &row.own),
            "slowest": Lazy(|| function.slowest.iter().map(slow_call)),
            "durations": durations(&function.durations),
            "kind": kind_name(function),
            "labels": function.labels,
            "separate": function.separate,
            "probed": function.probed,
            "throttled": function.throttled,
            "throttled_at_ns": function.throttled_at_ns,
            "skipped_calls": function.known_skipped_calls(),
            "errors": function.errors,
            "unwound": function.unwound,
            "polls": function.polls,
            "suspended_ns": function.suspended_ns,
            "first_call_ns": function.first_call_ns,
            "longest_gap_ns": function.longest_gap_ns,
        }
        map.end()
    }
}

fn durations(histogram: &Histogram) -> Option<Value> {
    let (min_ns, max_ns) = histogram.range_ns?;
    let buckets = histogram.buckets().iter().map(|&(bucket, count)| {
        let (low, high) = bounds_of(bucket.into());
        [low, high, count]
    });
    Some(json!({
        "count": histogram.count(),
        "min_ns": min_ns,
        "p50_ns": histogram.quantile_ns(0.5),
        "p90_ns": histogram.quantile_ns(0.9),
        "p99_ns": histogram.quantile_ns(0.99),
        "max_ns": max_ns,
        "buckets": buckets.collect::<Vec<_>>(),
    }))
}

#[derive(serde::Serialize)]
pub(super) struct FrameJson<'a> {
    name: &'a str,
    object: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined: bool,
    samples: u64,
    total_samples: u64,
    kernel_samples: Option<u64>,
    total_kernel_samples: Option<u64>,
    total: CostJson<'a>,
    #[serde(rename = "self")]
    own: CostJson<'a>,
}

impl<'a> FrameJson<'a> {
    pub fn new(part: &'a Profile, function: &'a Function, row: &'a FlatRow) -> Self {
        Self {
            name: &function.name,
            object: known(&function.object),
            file: known(&function.file),
            line: function.known_line(),
            inlined: function.origin == Origin::InlinedFrame,
            samples: row.own.samples,
            total_samples: row.total.samples,
            kernel_samples: kernel_samples(part, &row.own),
            total_kernel_samples: kernel_samples(part, &row.total),
            total: CostJson(part, &row.total),
            own: CostJson(part, &row.own),
        }
    }
}

/// `None` where system calls are measured, and so only user code is sampled.
pub(super) fn kernel_samples(part: &Profile, cost: &Cost) -> Option<u64> {
    part.run.samples_kernel().then_some(cost.kernel_samples)
}

fn known(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
