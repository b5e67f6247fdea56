//! What stacks can tell of a function's figure, and how sure that is.

use ktau_core::model::cost::Cost;
use ktau_core::model::stacks::{FOLDED_FRAME, UNKNOWN_FRAME};

use super::budget::Limit;
use super::metric::Metric;
use crate::totals::Totals;

/// How many standard deviations of the number of samples a verdict allows for.
const DEVIATIONS: f64 = 3.0;

/// Why stacks cannot judge a limit, if they cannot.
pub(super) fn refusal(limit: &Limit) -> Option<String> {
    let lacking = match limit.metric {
        Metric::Calls | Metric::Errors | Metric::Latency(_) => "calls",
        _ if limit.per_call => "calls",
        Metric::Counter(_) => "counters",
        _ => return None,
    };
    Some(format!(
        "it comes from stacks, which have no {lacking}; profile with `--probe` to count them"
    ))
}

/// How far the sampled user time in `cost` may be from the true one.
pub(super) fn sampling_error_ns(totals: &Totals, cost: &Cost) -> f64 {
    let (mut sampled_ns, samples) = (0.0, totals.whole().samples);
    for node in totals.tree.nodes.iter().filter(|node| node.own.samples > 0) {
        sampled_ns += node.own.user_ns as f64;
    }
    // Threads without a sample left their user time at the root, and any of it may be this one's.
    let root = &totals.flat[0].own;
    let unsampled_ns = if totals.has_only_frames() || samples == 0 { root.user_ns } else { 0 };
    let error_samples = DEVIATIONS * ((cost.samples as f64).sqrt() + 1.0);
    error_samples * sampled_ns / samples.max(1) as f64 + unsampled_ns as f64
}

/// The cost at stacks that lack frames, and so may have held `function` though they do not show it.
pub(super) fn unattributed(totals: &Totals, function: usize) -> Cost {
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    enum Stack {
        Whole,
        LacksFrames,
        HoldsFunction,
    }
    let tree = &totals.tree;
    let (mut stacks, mut cost) = (vec![Stack::Whole], Cost::default());
    for node in &tree.nodes[1..] {
        let frame = &tree.functions[node.function as usize];
        let own = match frame.name.as_str() {
            _ if node.function as usize == function => Stack::HoldsFunction,
            UNKNOWN_FRAME | FOLDED_FRAME if frame.is_frame() => Stack::LacksFrames,
            _ => Stack::Whole,
        };
        let stack = own.max(stacks[node.parent as usize]);
        if stack == Stack::LacksFrames {
            cost += &node.own;
        }
        stacks.push(stack);
    }
    cost
}
