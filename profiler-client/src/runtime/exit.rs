//! The end of a thread. The daemon closes its open calls once it is gone, so this only hands its
//! memory on.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use ktau_common::protocol::{LEAVE_SPARE, Op};

use super::entry::at_boundary;
use super::exit_key;
use super::gate::GateState;
use super::state::{Registration, State};
use crate::process::control_page::{self, CONTROL_PAGE};
use crate::process::{self, controls, spares};
use crate::session::collection;
use crate::sys::SignalsBlocked;

/// POSIX calls destructors in up to four rounds. Waiting lets the program's own record, but in the
/// last round the sanitizers take their `malloc` away from the thread.
const DESTRUCTOR_ROUNDS: usize = 3;

pub extern "C" fn on_thread_exit(round: *mut c_void) {
    let state = State::get();
    if (round as usize) < DESTRUCTOR_ROUNDS {
        return exit_key::arm(round as usize + 1);
    }
    if controls::resets() > 0 && state.registration.get().is_some() {
        // Its last chance to obey a reset.
        at_boundary(|_| {});
    }
    // A thread that a signal handler ends inside the library never returns there.
    state.gate.set(GateState::Closed);
    state.muted(|| {
        state.refuse(control_page::attach_state());
        // SAFETY: the gate is muted.
        if let Some((_, registration)) = unsafe { state.take_recorder() }
            && registration.lineage == process::lineage()
            && CONTROL_PAGE.pid.load(Relaxed) != 0
            && !process::is_sandboxed()
        {
            let mut blocked = SignalsBlocked::for_own_work();
            let Registration { thread_entry, attach_state, reply, .. } = registration;
            // SAFETY: the recorder is not used again.
            let keep = || unsafe { spares::keep_or_release(thread_entry, attach_state, reply) };
            if collection::retire(thread_entry, attach_state, keep) {
                blocked.closing_mark = Some((Op::End, LEAVE_SPARE));
            }
        }
    });
}
