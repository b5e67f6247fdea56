//! Lets a driver look at a function's calls now and then, and stop recording them.
//!
//! Each stop counts down, and the one that finds zero declines. So the driver's rule is applied at
//! exactly the right call, and costs the other calls nothing.

use super::arena::Backing;
use super::layout::{FunctionPrefix, NO_KEY, NodeRecord, SkipRecord};
use super::site::{Site, flag};
use super::state::Engine;

/// A function's finished calls so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallTotals {
    pub calls: u64,
    pub time_ns: u64,
}

impl CallTotals {
    #[inline]
    pub fn add_call(&mut self, duration_ns: u64) {
        self.calls = self.calls.saturating_add(1);
        self.time_ns = self.time_ns.saturating_add(duration_ns);
    }
}

impl<B: Backing> Engine<B> {
    /// See [`Engine::review_after`].
    pub fn review_new_functions_after(&mut self, calls: u64) {
        self.at.first_review = calls.min(FunctionPrefix::NEVER);
    }

    /// After so many more calls of the function with this key, every quick stop of it declines.
    pub fn review_after(&mut self, key: u64, calls: u64) {
        let Some((function, totals)) = self.function(key).zip(self.totals(key)) else { return };
        let prefix = self.arena.at::<FunctionPrefix>(FunctionPrefix::of(function));
        let calls = calls.min(FunctionPrefix::NEVER);
        (prefix.review_at, prefix.calls_left) = (totals.calls.wrapping_add(calls), calls);
    }

    /// `None` if no function with this key has been called.
    pub fn totals(&self, key: u64) -> Option<CallTotals> {
        let prefix = self.arena.get::<FunctionPrefix>(FunctionPrefix::of(self.function(key)?));
        let calls = prefix.review_at.wrapping_sub(prefix.calls_left);
        Some(CallTotals { calls, time_ns: prefix.time_ns })
    }

    /// Marks the function with this key as throttled since the last boundary. From now on
    /// [`Engine::try_enter`] declines its calls, and [`Engine::try_skip`] takes them.
    pub fn throttle(&mut self, key: u64) {
        let Some(function) = self.function(key).filter(|_| !self.is_left_out(key)) else { return };
        let name_key = Site::named(self.site_at(function).name).key;
        let Some(record) = self.add_skip_record(key, name_key) else { return };
        let record = self.arena.at::<SkipRecord>(record);
        (record.is_left_out, record.throttled_at_ns) = (1, self.at.charged_ns.max(1));
        self.mark(key, flag::THROTTLED);

        let mut node = self.arena.get::<FunctionPrefix>(FunctionPrefix::of(function)).nodes;
        while node != 0 {
            let record = self.arena.at::<NodeRecord>(node);
            record.entry.key = NO_KEY;
            node = record.same_function;
        }
        for call in self.skipped_calls_mut().iter_mut().filter(|call| call.caller_key == key) {
            call.caller_key = NO_KEY;
        }
    }
}
