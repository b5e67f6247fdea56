//! Applies call events to an engine.

use super::event::{CallEvent, Control};
use crate::engine::{Backing, Charger, Engine, Exit, Heap, Stop};

/// An engine, and the knowledge of whom time and kernel events belong to just now: the innermost
/// call, ktau's own work, or nobody during a pause.
pub struct Driver<B> {
    engine: Engine<B>,
    is_in_own_work: bool,
}

impl Driver<Heap> {
    /// For a collector. It keeps the `slowest` slowest calls of each function.
    pub fn on_heap(slowest: u32) -> Option<Self> {
        Engine::new(Heap::default(), slowest).map(Self::new)
    }
}

impl Clone for Driver<Heap> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), is_in_own_work: self.is_in_own_work }
    }
}

impl<B: Backing> Driver<B> {
    pub fn new(engine: Engine<B>) -> Self {
        Self { engine, is_in_own_work: false }
    }

    #[inline(always)]
    pub fn engine(&self) -> &Engine<B> {
        &self.engine
    }

    /// For what is no call event: annotations, and the client's inline start and stop.
    #[inline(always)]
    pub fn engine_mut(&mut self) -> &mut Engine<B> {
        &mut self.engine
    }

    pub fn is_in_own_work(&self) -> bool {
        self.is_in_own_work
    }

    /// Applies `event`, and grows the engine's memory if that is needed.
    #[inline(always)]
    pub fn apply(&mut self, event: CallEvent) {
        if !self.try_apply(event) {
            self.apply_slowly(event);
        }
        if matches!(event, CallEvent::Kernel(..)) && self.engine.needs_maintenance() {
            self.engine.maintain();
        }
    }

    /// Applies `event` if that takes no system call and no page fault. Otherwise the client calls
    /// [`Driver::apply`] as its own work.
    #[inline(always)]
    pub fn try_apply(&mut self, event: CallEvent) -> bool {
        match event {
            CallEvent::Kernel(key, reading) => self.charge(|charger| charger.charge(key, reading)),
            CallEvent::Boundary { now_ns } => self.charge(|charger| charger.advance(now_ns)),
            CallEvent::OwnWorkBegins => self.is_in_own_work = true,
            CallEvent::OwnWorkEnds => self.is_in_own_work = false,
            CallEvent::Enter(site) => return self.engine.try_enter(site.key),
            CallEvent::Stop(stop) => return self.try_stop(stop),
            CallEvent::Leave { inner: 0, exit: Exit::Returned } => {
                return self.engine.try_leave_innermost();
            }
            CallEvent::Leave { .. } | CallEvent::Control(_) => return false,
        }
        true
    }

    /// Runs `work`, which charges kernel events or advances the clock, for whom they belong to.
    #[inline(always)]
    pub fn charge(&mut self, work: impl FnOnce(&mut Charger<B>)) {
        if self.is_in_own_work {
            self.engine.as_own_work(work);
        } else if self.engine.is_paused() {
            self.engine.as_paused(work);
        } else {
            work(&mut self.engine.charger());
        }
    }

    fn try_stop(&mut self, stop: Stop) -> bool {
        self.engine.try_leave_labels();
        stop.key().is_some_and(|key| self.engine.try_leave(key))
    }

    #[inline(never)]
    fn apply_slowly(&mut self, event: CallEvent) {
        match event {
            CallEvent::Enter(site) => self.engine.enter(site),
            CallEvent::Stop(stop) => self.engine.leave(stop),
            CallEvent::Leave { inner, exit } => self.engine.leave_outer(inner, exit),
            CallEvent::Control(Control::Pause) => self.engine.set_paused(true),
            CallEvent::Control(Control::Resume) => self.engine.set_paused(false),
            CallEvent::Control(Control::Reset) => self.engine.reset(),
            CallEvent::Kernel(..)
            | CallEvent::Boundary { .. }
            | CallEvent::OwnWorkBegins
            | CallEvent::OwnWorkEnds => {}
        }
    }
}
