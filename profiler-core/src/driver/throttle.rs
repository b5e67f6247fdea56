//! The one rule by which a tiny, hot function stops being recorded. It is TAU's.

use crate::engine::CallTotals;

/// A function is throttled once it has `calls` calls that average less than `per_call_us`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    pub calls: u64,
    pub per_call_us: u64,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { calls: 100_000, per_call_us: 10 }
    }
}

impl Throttle {
    #[inline]
    pub fn applies_to(&self, totals: CallTotals) -> bool {
        let limit_ns = self.per_call_us.saturating_mul(1000).saturating_mul(totals.calls);
        totals.calls >= self.calls && totals.time_ns < limit_ns
    }

    /// How many more calls surely finish before the one after which it applies, however short.
    pub fn fewest_calls_to_go(&self, totals: CallTotals) -> u64 {
        let by_time = totals.time_ns.checked_div(self.per_call_us.saturating_mul(1000));
        let by_time = by_time.unwrap_or(u64::MAX);
        by_time.max(self.calls.saturating_sub(1)).saturating_sub(totals.calls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_both_enough_calls_and_a_short_mean() {
        let applies =
            |calls, time_ns| Throttle::default().applies_to(CallTotals { calls, time_ns });
        assert!(applies(100_000, 999_999_999));
        assert!(!applies(99_999, 0));
        assert!(!applies(100_000, 1_000_000_000));
    }
}
