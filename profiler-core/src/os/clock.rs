//! The fastest clock that keeps step with the kernel's `CLOCK_MONOTONIC`.
//!
//! The cycle counter is scaled at a rate measured against that clock, and tied to it again after a
//! millisecond, so it cannot drift however NTP slews the kernel's time.

use crate::os::arch::{Arch, Native};

const LONGEST_WINDOW_NS: u64 = 1_000_000;
/// The rate is measured over at least this long, and over at most about a second.
const SHORTEST_BASELINE_NS: u64 = 20_000;
const LONGEST_BASELINE_NS: u64 = 1_000_000_000;

/// How a thread may read the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Source {
    Cycles = 0,
    /// `clock_gettime`, which stays in user mode.
    Vdso = 1,
    /// A system call, marked so that it is not counted.
    Syscall = 2,
}

impl Source {
    /// What suits this machine. The kernel withdraws a cycle counter that it finds unstable.
    pub fn detect() -> Self {
        let read = |name: &str| {
            let path = format!("/sys/devices/system/clocksource/clocksource0/{name}_clocksource");
            std::fs::read_to_string(path).unwrap_or_default()
        };
        let (current, available) = (read("current"), read("available"));
        if !current.is_empty() && !Native::VDSO_CLOCKSOURCES.contains(&current.trim()) {
            Self::Syscall
        } else if available.split_whitespace().any(|name| name == Native::CYCLE_CLOCKSOURCE) {
            Self::Cycles
        } else {
            Self::Vdso
        }
    }

    pub fn from_number(number: u32) -> Self {
        match number {
            0 => Self::Cycles,
            1 => Self::Vdso,
            _ => Self::Syscall,
        }
    }
}

/// Reads one of the kernel's clocks. Succeeding, it leaves `errno` alone.
pub fn kernel_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    nanoseconds(time)
}

pub fn nanoseconds(time: libc::timespec) -> u64 {
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

#[derive(Clone, Copy, Default)]
struct Anchor {
    cycles: u64,
    ns: u64,
}

/// One thread's clock.
#[derive(Clone, Copy)]
pub struct Clock {
    anchor: Anchor,
    /// For how many cycles the anchor holds. 0 until the rate is known.
    window: u64,
    /// Nanoseconds in 2^32 cycles.
    rate: u64,
    baseline: Anchor,
    next_baseline: Anchor,
    origin_ns: u64,
    source: Source,
}

impl Clock {
    /// A clock that shows `now_ns` now.
    pub fn new(source: Source, now_ns: u64) -> Self {
        let unset = Anchor::default();
        let (anchor, baseline, next_baseline) = (unset, unset, unset);
        let mut clock =
            Self { anchor, window: 0, rate: 0, baseline, next_baseline, origin_ns: 0, source };
        clock.origin_ns = clock.read_kernel().wrapping_sub(now_ns);
        clock
    }

    #[inline(always)]
    pub fn now_ns(&mut self) -> u64 {
        self.try_now_ns().unwrap_or_else(|| self.anchor_again())
    }

    /// The time, if the cycle counter alone tells it.
    #[inline(always)]
    pub fn try_now_ns(&self) -> Option<u64> {
        let elapsed = Native::cycles().wrapping_sub(self.anchor.cycles);
        if elapsed >= self.window {
            std::hint::cold_path();
            return None;
        }
        Some(self.anchor.ns + (elapsed.wrapping_mul(self.rate) >> 32))
    }

    /// The kernel's `CLOCK_MONOTONIC` when this clock showed 0.
    pub fn origin_ns(&self) -> u64 {
        self.origin_ns
    }

    pub fn source(&self) -> Source {
        self.source
    }

    fn read_kernel(&self) -> u64 {
        let ns = match self.source {
            Source::Syscall => nanoseconds(Native::uncounted_monotonic_time()),
            Source::Cycles | Source::Vdso => kernel_ns(libc::CLOCK_MONOTONIC),
        };
        ns.wrapping_sub(self.origin_ns)
    }

    #[cold]
    fn anchor_again(&mut self) -> u64 {
        let before = Native::cycles();
        let ns = self.read_kernel();
        let slack = Native::cycles().wrapping_sub(before);
        self.window = 0;
        if self.source != Source::Cycles || slack > Native::interrupted_cycles() {
            return ns;
        }
        self.anchor = Anchor { cycles: before.wrapping_add(slack / 2), ns };
        if self.baseline.cycles == 0 {
            (self.baseline, self.next_baseline) = (self.anchor, self.anchor);
        } else if ns.wrapping_sub(self.next_baseline.ns) > LONGEST_BASELINE_NS {
            (self.baseline, self.next_baseline) = (self.next_baseline, self.anchor);
        }
        let span_ns = ns.saturating_sub(self.baseline.ns);
        let span_cycles = self.anchor.cycles.saturating_sub(self.baseline.cycles);
        if span_ns >= SHORTEST_BASELINE_NS && span_cycles > 0 {
            // A window no longer than the baseline errs by no more than an anchor does.
            let window_ns = span_ns.min(LONGEST_WINDOW_NS);
            self.rate = ((u128::from(span_ns) << 32) / u128::from(span_cycles)) as u64;
            self.window = (window_ns << 32) / self.rate.max(1);
        }
        ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_stays_between_two_readings_of_the_kernels_clock() {
        const SLACK_NS: u64 = 5_000;
        for source in [Source::detect(), Source::Vdso, Source::Syscall] {
            let mut clock = Clock::new(source, 0);
            let origin_ns = clock.origin_ns;
            for _ in 0..50_000 {
                let before = kernel_ns(libc::CLOCK_MONOTONIC) - origin_ns;
                let now = clock.now_ns();
                let after = kernel_ns(libc::CLOCK_MONOTONIC) - origin_ns;
                assert!(
                    before <= now + SLACK_NS && now <= after + SLACK_NS,
                    "{before} {now} {after}"
                );
            }
        }
    }
}
