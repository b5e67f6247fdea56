//! Tells from their use of the CPU whether threads are worth sampling.

const SECOND_NS: u64 = 1_000_000_000;
/// Threads' time on the CPU is compared over at least this long.
const WINDOW_NS: u64 = SECOND_NS / 10;
/// How long the timers go on after a thread has come or gone, or was seen on a CPU.
const BRIEF_NS: u64 = SECOND_NS;
/// And after the threads have used 1% of a CPU, so that their next burst is sampled too.
const LONG_NS: u64 = 10 * SECOND_NS;

/// Of a session's threads that record no regions, together.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub time_ns: u64,
    /// Changes when one comes or goes.
    pub serials: u64,
    /// Up to when each last left a CPU.
    pub runtime_ns: u64,
    pub is_on_cpu: bool,
}

#[derive(Default)]
pub struct SamplingDemand {
    before: Activity,
    until_ns: u64,
}

impl SamplingDemand {
    pub fn is_due(&mut self, now: Activity) -> bool {
        let window_ns = now.time_ns.saturating_sub(self.before.time_ns);
        let is_same = now.serials == self.before.serials;
        if !is_same || now.is_on_cpu {
            self.until_ns = self.until_ns.max(now.time_ns + BRIEF_NS);
        }
        if !is_same || window_ns >= WINDOW_NS {
            if is_same && now.runtime_ns.saturating_sub(self.before.runtime_ns) > window_ns / 100 {
                self.until_ns = now.time_ns + LONG_NS;
            }
            self.before = now;
        }
        now.time_ns < self.until_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_stop_for_threads_that_sleep_and_outlast_the_gaps_between_bursts() {
        let mut demand = SamplingDemand::default();
        let mut at = |time_ms: u64, serials, runtime_ms: u64, is_on_cpu| {
            let [time_ns, runtime_ns] = [time_ms, runtime_ms].map(|ms| ms * 1_000_000);
            demand.is_due(Activity { time_ns, serials, runtime_ns, is_on_cpu })
        };
        let asleep = [at(1000, 7, 500, false), at(1900, 7, 501, false), at(2100, 7, 501, false)];
        assert_eq!(asleep, [true, true, false]);
        assert_eq!([at(3000, 7, 501, true), at(4100, 7, 502, false)], [true, false]);
        let burst = [at(4300, 7, 550, false), at(14_000, 7, 550, false), at(14_400, 7, 550, false)];
        assert_eq!(burst, [true, true, false]);
        assert!(at(14_401, 15, 550, false), "a thread has come");
    }
}
