//! When a run writes its periodic snapshots, and when it ends.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::options::RunOptions;

/// Periodic snapshots take at most one part in this many of a core.
const REST_PER_WORK: u32 = 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    Snapshot,
    End,
}

/// Times count from its start.
pub struct Schedule {
    started: Instant,
    interval: Duration,
    snapshot_at: Duration,
    end_at: Duration,
    pace: Pace,
}

impl Schedule {
    pub fn start(options: &RunOptions, pace: Pace) -> Self {
        Self {
            started: Instant::now(),
            interval: options.interval,
            snapshot_at: options.interval,
            end_at: options.duration.unwrap_or(Duration::MAX),
            pace,
        }
    }

    /// How long it is until [`Schedule::take_due`] should be called.
    pub fn remaining(&self) -> Duration {
        self.snapshot_at.min(self.end_at).saturating_sub(self.started.elapsed())
    }

    /// After [`Due::Snapshot`], the caller must ask for one.
    pub fn take_due(&mut self) -> Option<Due> {
        let now = self.started.elapsed();
        if now >= self.end_at {
            return Some(Due::End);
        }
        if now < self.snapshot_at {
            return None;
        }
        self.snapshot_at = now.saturating_add(self.interval);
        self.pace.claim().then_some(Due::Snapshot)
    }
}

/// Holds periodic snapshots back while the last one is on its way, and for a while after.
#[derive(Clone)]
pub struct Pace {
    /// `None` while one is on its way.
    rest_until: Arc<Mutex<Option<Instant>>>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { rest_until: Arc::new(Mutex::new(Some(Instant::now()))) }
    }
}

impl Pace {
    pub(crate) fn rest_after(&self, work: Duration) {
        *self.lock() = Some(Instant::now() + work * REST_PER_WORK);
    }

    fn claim(&self) -> bool {
        self.lock().take_if(|until| *until <= Instant::now()).is_some()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Instant>> {
        self.rest_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_periodic_snapshot_waits_for_the_last_one_and_for_the_rest_after_it() {
        let pace = Pace::default();
        assert_eq!([pace.claim(), pace.claim()], [true, false]);
        pace.rest_after(Duration::from_secs(60));
        assert!(!pace.claim());
        pace.rest_after(Duration::ZERO);
        assert!(pace.claim());
    }
}
