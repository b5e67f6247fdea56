//! The switch that sends every start and stop of a thread through [`Recorder::enter_slowly`] and
//! [`Recorder::leave_slowly`], so that options cost the plain scope nothing.
//!
//! Between boundaries a diverted recorder's engine is parked, and the generation that it has seen
//! is one that no slot reaches. So [`Recorder::reach_boundary`] reads no clock and every `try_`
//! method declines. The boundary is reached later, in [`Recorder::caught_up`], if at all.

use ktau_core::engine::{Parked, Site, StackPlace, Stop};

use crate::recorder::Recorder;
use crate::{policy, process, sys};

const NO_GENERATION: u64 = u64::MAX;

/// Why a thread is diverted. It stays so for as long as one reason holds.
#[derive(Clone, Copy)]
pub enum Reason {
    /// Settings, controls, or a skipped call that has yet to stop.
    Policy = 1,
    /// A trace, counters or probes.
    Observed = 2,
}

#[derive(Default)]
pub struct Diversion {
    reasons: u32,
    /// The engine's place and the generation seen, between boundaries.
    parked: Option<(Parked, u64)>,
    /// How many calls of [`Recorder::caught_up`] are running.
    depth: u32,
}

impl Diversion {
    #[inline(always)]
    pub fn is_parked(&self) -> bool {
        self.parked.is_some()
    }
}

impl Recorder {
    pub fn set_diverted(&mut self, reason: Reason, holds: bool) {
        let others = self.diversion.reasons & !(reason as u32);
        self.diversion.reasons = if holds { others | reason as u32 } else { others };
        self.park();
    }

    /// Runs `work` with everything up to this boundary charged, and the engine in its real place.
    /// Outside the fast path, the engine must be used through this or [`Recorder::own_work`].
    #[inline]
    pub fn caught_up<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.diversion.depth += 1;
        if self.unpark() {
            self.read_counters();
            if self.engine.is_paused() {
                self.catch_up_paused()
            } else {
                self.catch_up()
            }
            self.reset_if_due();
        }
        let result = work(self);
        self.leave_mark(false);
        if self.diversion.depth == 1 {
            self.make_room_for_marks();
        }
        self.diversion.depth -= 1;
        self.park();
        result
    }

    /// Mends what a signal handler left half done when it jumped out of the library.
    pub fn recover(&mut self) {
        self.diversion.depth = 0;
        self.unpark();
        self.engine.recover();
        self.park();
    }

    /// Whether it was parked.
    pub fn unpark(&mut self) -> bool {
        let Some((place, seen)) = self.diversion.parked.take() else { return false };
        self.engine.unpark(place);
        self.replace_seen(seen);
        true
    }

    fn park(&mut self) {
        if let Diversion { reasons: 1.., parked: None, depth: 0 } = self.diversion {
            self.diversion.parked = Some((self.engine.park(), self.replace_seen(NO_GENERATION)));
        }
    }

    /// Every start that the fast path declines. `place` is known for scopes in C.
    #[inline(never)]
    pub fn enter_slowly(&mut self, site: &Site, place: Option<StackPlace>) {
        if !self.skips(site) {
            self.caught_up(|recorder| {
                recorder.open_call(site, place);
                recorder.after_start(site);
            });
        }
    }

    /// Every stop that the fast path declines.
    #[inline(never)]
    pub fn leave_slowly(&mut self, stop: Stop) {
        if !self.engine.try_leave_skipped(stop) {
            self.caught_up(|recorder| {
                recorder.before_stop(stop);
                recorder.close_call(stop);
            });
        }
        self.refresh_policy();
    }

    fn open_call(&mut self, site: &Site, place: Option<StackPlace>) {
        if !self.engine.try_enter(site.key) {
            self.own_work(|engine| {
                let left = place.map_or(0, |place| engine.calls_left_for(place));
                // A handler on a stack of its own may stand anywhere.
                if left > 0 && !process::is_sandboxed() && !sys::is_on_alternate_stack() {
                    (0..left).for_each(|_| engine.unwind());
                }
                policy::enter_new_path(engine, site);
            });
        }
        if let Some(place) = place {
            self.engine.set_place(place);
        }
    }

    fn close_call(&mut self, stop: Stop) {
        let key = match stop {
            Stop::Key(key) => Some(key),
            Stop::Name(name) => Some(Site::named(name).key),
            Stop::Innermost => None,
        };
        self.engine.try_leave_labels();
        if !key.is_some_and(|key| self.engine.try_leave(key)) {
            self.own_work(|engine| engine.leave(stop));
        }
    }
}
