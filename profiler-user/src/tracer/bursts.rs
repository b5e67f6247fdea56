//! Tells how many slots a burst of new threads may take while the daemon is kept from its CPU.

use std::time::{Duration, Instant};

/// The pause that a burst can outlast.
const WINDOW: Duration = Duration::from_millis(500);
/// The standing reserve covers this many births.
const ORDINARY: usize = 256;
/// With the supply's own margin, 120 MiB of slots.
const MOST: usize = 4096;

#[derive(Default)]
pub struct Bursts {
    since: Option<Instant>,
    births: usize,
}

impl Bursts {
    pub fn count_birth(&mut self, now: Instant) {
        if self.since.is_none_or(|since| now.duration_since(since) > WINDOW) {
            *self = Self { since: Some(now), births: 0 };
        }
        self.births += 1;
    }

    /// Slots are never given back, so the supply keeps the largest of these.
    pub fn extra_slots(&self) -> usize {
        self.births.saturating_sub(ORDINARY).min(MOST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_births_in_quick_succession_take_more_slots() {
        let extra = |births: u32, gap: Duration| {
            let (mut bursts, start) = (Bursts::default(), Instant::now());
            (0..births).for_each(|nth| bursts.count_birth(start + gap * nth));
            bursts.extra_slots()
        };
        assert_eq!(extra(10_000, Duration::from_millis(10)), 0);
        assert_eq!(extra(1000, Duration::from_micros(100)), 1000 - ORDINARY);
        assert_eq!(extra(10_000, Duration::from_micros(10)), MOST);
    }
}
