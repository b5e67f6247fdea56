//! Starts and stops of patched functions, whose caller knows which calls are open.

use ktau_core::driver::patch_interface::Entered;
use ktau_core::engine::Stop;

use super::state::Recorder;

impl Recorder {
    /// [`Recorder::try_enter`] for any known call path. Real programs often call another function
    /// than the last time, and the general path costs a patched function its vector registers.
    #[inline(always)]
    pub fn try_enter_patched(&mut self, key: u64) -> Entered {
        let is_entered = if let Some(call) = self.driver.engine_mut().expects(key) {
            self.kernel.quiet_now_ns().map(|now_ns| call.enter_at(now_ns, None)).is_some()
        } else if self.may_record() && self.engine_mut().try_count_skip(key) {
            return Entered::NotOpened;
        } else {
            self.kernel.quiet_now_ns().is_some_and(|now_ns| {
                self.engine_mut().advance(now_ns);
                self.engine_mut().try_enter(key)
            })
        };
        if is_entered { Entered::Yes } else { Entered::Declined }
    }

    /// Ends the innermost call with this key, which was left at some time before now.
    pub fn unwind(&mut self, key: u64) {
        let stop = Stop::Key(key);
        if self.engine_mut().try_leave_skipped(stop) {
            return;
        }
        self.at_boundary(|recorder| {
            recorder.engine_mut().try_leave_labels();
            match recorder.engine().innermost_region().is_some_and(|site| stop.means(&site)) {
                true => recorder.own_work(|recorder| recorder.engine_mut().unwind()),
                false => recorder.close_call(stop),
            }
        });
    }
}
