//! Starts and stops: inline where all is as expected, and in general.

use ktau_core::driver::CallEvent;
use ktau_core::engine::{Site, StackPlace, Stop};
use ktau_core::format::trace::ring::Sense;

use super::state::{Path, Recorder};
use crate::{process, sys};

impl Recorder {
    /// Enters the call with this key if it is the expected one and the kernel has been quiet, or
    /// skips it if its function is left out. `place` is known for scopes in C.
    #[inline(always)]
    pub fn try_enter(&mut self, key: u64, place: Option<StackPlace>) -> bool {
        let Some(call) = self.driver.engine_mut().expects(key) else {
            return self.may_record() && self.engine_mut().try_skip(key);
        };
        let Some(now_ns) = self.kernel.quiet_now_ns() else { return false };
        call.enter_at(now_ns, place);
        true
    }

    /// Leaves the innermost call if it has this key, and was skipped or the kernel has been quiet.
    #[inline(always)]
    pub fn try_leave(&mut self, key: u64) -> bool {
        let Some(call) = self.driver.engine_mut().ending(key) else {
            return self.engine_mut().try_end_skip(key);
        };
        self.kernel.quiet_now_ns().is_some_and(|now_ns| call.try_end_at(now_ns))
    }

    /// Like [`Recorder::try_enter`], if `is_wanted` says so of the NUL-terminated name.
    #[inline(always)]
    pub fn try_enter_named(&mut self, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        let Some(call) = self.driver.engine_mut().expects_named(is_wanted) else { return false };
        self.kernel.quiet_now_ns().map(|now_ns| call.enter_at(now_ns, None)).is_some()
    }

    #[inline(always)]
    pub fn try_leave_named(&mut self, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        let Some(call) = self.driver.engine_mut().ending_named(is_wanted) else { return false };
        self.kernel.quiet_now_ns().is_some_and(|now_ns| call.try_end_at(now_ns))
    }

    /// Any start of the site with this key. Where the key is not enough, `open` has to find the
    /// site and [open](Recorder::open_call) the call. False if this is no time to record.
    #[inline(always)]
    pub fn enter(
        &mut self,
        key: u64,
        place: Option<StackPlace>,
        open: impl FnOnce(&mut Self),
    ) -> bool {
        if self.path != Path::Fast && self.may_record() && self.try_skip_call(key) {
            return true;
        }
        let enter = |recorder: &mut Self| {
            if recorder.path != Path::Slow && recorder.engine_mut().try_enter(key) {
                recorder.set_place(place);
            } else {
                open(recorder);
            }
        };
        self.at_boundary(enter).is_some()
    }

    /// Any stop. `key` is the [likely one](Stop::key), which mostly makes `stop` needless.
    #[inline(always)]
    pub fn leave<'a>(&mut self, key: Option<u64>, stop: impl Fn() -> Stop<'a>) {
        if self.engine().is_in_skipped_call() && self.engine_mut().try_leave_skipped(stop()) {
            return;
        }
        self.at_boundary(|recorder| {
            let is_left = recorder.path != Path::Slow
                && key.is_some_and(|key| recorder.engine_mut().try_leave(key));
            if !is_left {
                recorder.close_call(stop());
            }
        });
    }

    /// Enters or skips a call, at a boundary.
    #[inline(never)]
    pub fn open_call(&mut self, site: &Site, place: Option<StackPlace>) {
        if site.name.is_empty() {
            self.refuse(b"", "has an empty name, and is not recorded");
        }
        let is_disabled = !process::timer_groups::allows(site.flags);
        if self.try_skip_call(site.key)
            || is_disabled && self.engine_mut().try_skip_uncounted(site.key)
        {
            return;
        }
        let is_wanted = self.is_recording() && !site.name.is_empty() && !is_disabled;
        let is_entered = is_wanted && self.driver.try_apply(CallEvent::Enter(site))
            || self.own_work(|recorder| recorder.open_new_path(site, place, is_wanted));
        if is_entered {
            self.set_place(place);
            self.leave_mark(Sense::Boundary);
            self.print_start(site);
        }
    }

    /// Ends the call that `stop` means, at a boundary.
    #[inline(never)]
    pub fn close_call(&mut self, stop: Stop) {
        if self.engine_mut().try_leave_skipped(stop) {
            return;
        }
        self.print_stop(stop);
        if !self.driver.try_apply(CallEvent::Stop(stop)) {
            self.own_work(|recorder| {
                let innermost = recorder.engine().innermost_region().map(|site| site.key);
                recorder.driver.apply(CallEvent::Stop(stop));
                if let Some(key) = innermost {
                    recorder.policy.review(recorder.driver.engine_mut(), key);
                }
            });
        }
    }

    /// Reads no clock.
    #[inline(never)]
    fn try_skip_call(&mut self, key: u64) -> bool {
        match self.is_recording() {
            true => self.engine_mut().try_skip(key),
            false => self.engine_mut().try_skip_uncounted(key),
        }
    }

    /// For a site that its caller has not called before. False if the call is skipped instead.
    fn open_new_path(&mut self, site: &Site, place: Option<StackPlace>, is_wanted: bool) -> bool {
        if !(is_wanted && self.policy.admits(self.driver.engine_mut(), site))
            && self.engine_mut().make_room_to_skip(site)
            && (self.try_skip_call(site.key) || self.engine_mut().try_skip_uncounted(site.key))
        {
            return false;
        }
        let left = place.map_or(0, |place| self.engine().calls_left_for(place));
        // A handler on a stack of its own may stand anywhere.
        if left > 0 && !process::is_sandboxed() && !sys::is_on_alternate_stack() {
            for _ in 0..left {
                self.engine_mut().unwind();
            }
        }
        if str::from_utf8(site.name).is_err() {
            const WHY: &str = "has a name that is not UTF-8: it is recorded with escapes";
            self.engine_mut().warn(site.name, WHY);
        }
        self.driver.apply(CallEvent::Enter(&self.policy.as_recorded(site)));
        true
    }

    #[inline(always)]
    fn set_place(&mut self, place: Option<StackPlace>) {
        if let Some(place) = place {
            self.engine_mut().set_place(place);
        }
    }
}
