//! Reaches a boundary, and keeps ktau's own work after it out of every cost.

use std::sync::atomic::Ordering::Relaxed;

use ktau_core::driver::{CallEvent, Control};
use ktau_core::engine::EngineLoss;
use ktau_core::format::trace::ring::Sense;

use super::kernel_reader::MAX_ATTEMPTS;
use super::state::{Path, Recorder};
use crate::process::controls;

impl Recorder {
    /// Charges everything up to now and then runs `work`, unless this is no time to record. The
    /// fast path's part is inline, since just after a system call every further jump is costly.
    #[inline(always)]
    pub fn at_boundary<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if !self.may_record() && !self.may_record_after_refresh() {
            return None;
        }
        if self.path == Path::Slow {
            self.reach_boundary_slowly();
        } else if let Some(now_ns) = self.kernel.quiet_now_ns() {
            self.engine_mut().advance(now_ns);
        } else {
            self.kernel.catch_up(&mut self.driver.engine_mut().charger());
            self.maintain_if_needed();
        }
        let result = work(self);
        if self.path != Path::Fast {
            self.finish_boundary_slowly();
        }
        Some(result)
    }

    #[inline(never)]
    fn reach_boundary_slowly(&mut self) {
        self.observers.read_counters(self.driver.engine_mut());
        self.catch_up();
        self.maintain_if_needed();
        if self.is_reset_due() {
            self.thread_entry().resets.store(controls::resets(), Relaxed);
            self.tell_trace(Sense::Control(Control::Reset), 0);
            self.control(Control::Reset);
        }
    }

    #[inline(never)]
    fn finish_boundary_slowly(&mut self) {
        self.leave_mark(Sense::Boundary);
        if self.observers.must_wait_for_room() {
            self.own_work(|recorder| recorder.observers.wait_for_room());
        }
        if self.path == Path::Slow {
            self.choose_path();
        }
    }

    #[inline(never)]
    fn catch_up(&mut self) {
        self.driver.charge(|charger| self.kernel.catch_up(charger));
    }

    #[inline(always)]
    pub(super) fn maintain_if_needed(&mut self) {
        if self.engine().needs_maintenance() {
            self.own_work(|_| {});
        }
    }

    /// Does `work` at a boundary, and charges it and its kernel events to no function.
    #[cold]
    #[inline(never)]
    pub fn own_work<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.observers.announce_own_work(self.driver.engine_mut());
        let result = work(self);
        self.end_own_work();
        result
    }

    #[inline(never)]
    fn end_own_work(&mut self) {
        self.leave_mark(Sense::Boundary);
        self.driver.apply(CallEvent::OwnWorkBegins);
        for _ in 0..MAX_ATTEMPTS {
            self.engine_mut().maintain();
            self.observers.read_counters(self.driver.engine_mut());
            self.catch_up();
            if !self.engine().needs_maintenance() {
                break;
            }
        }
        self.driver.apply(CallEvent::OwnWorkEnds);
        self.leave_mark(Sense::OwnWorkEnds);
    }

    /// Pauses, resumes or resets, at a boundary.
    pub fn control(&mut self, control: Control) {
        self.own_work(|recorder| recorder.driver.apply(CallEvent::Control(control)));
        self.choose_path();
    }

    /// Counts and explains a call with a bad argument, at a boundary.
    pub fn refuse(&mut self, name: &[u8], why: &str) {
        self.own_work(|recorder| {
            recorder.engine_mut().count(EngineLoss::BadInput);
            recorder.engine_mut().warn(name, why);
        });
    }

    /// Repairs what a signal handler left half done when it jumped out of the library.
    pub fn recover(&mut self) {
        self.driver.apply(CallEvent::OwnWorkEnds);
        self.engine_mut().recover();
    }

    pub(super) fn leave_mark(&mut self, sense: Sense) {
        self.observers.leave_mark(self.driver.engine_mut(), self.kernel.seen, sense);
    }

    pub(super) fn tell_trace(&mut self, sense: Sense, size: u64) {
        self.observers.tell_trace(self.driver.engine_mut(), self.kernel.seen, sense, size);
    }
}
