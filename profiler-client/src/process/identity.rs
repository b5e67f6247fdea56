//! Tells a process from its parent, even after a raw `clone` that ran no fork handler.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use ktau_common::protocol::AttachState;

use super::control_page::{self, CONTROL_PAGE};
use super::process_slot::is_sandboxed;
use crate::sys;

/// The attach state under which the control page was armed, for a child that finds the control page
/// wiped.
static ARMED_WITH: AtomicU64 = AtomicU64::new(AttachState::FRESH.0);
static LINEAGE: AtomicU32 = AtomicU32::new(1);

/// Differs from that of every ancestor process, and is never 0.
pub fn lineage() -> u32 {
    LINEAGE.load(Relaxed)
}

/// In a child process that has yet to notice its fork, derives its attach state from its parent's.
/// False in any other process.
pub fn settle_if_forked() -> bool {
    let armed_with = AttachState(ARMED_WITH.load(Acquire));
    let has_forked = armed_with != AttachState::FRESH && CONTROL_PAGE.pid.load(Relaxed) == 0;
    if has_forked {
        settle_child(armed_with);
    }
    has_forked
}

fn settle_child(parents: AttachState) {
    let is_followed = parents.follows() || parents.token() == AttachState::LOCAL.token();
    // Any pid will do for a child that may not ask for its own, since it will not record.
    let (pid, attach_state) = match is_followed && !is_sandboxed() {
        true => (sys::getpid(), parents.forked()),
        false => (u32::MAX, AttachState::DORMANT),
    };
    if CONTROL_PAGE.pid.compare_exchange(0, pid, Relaxed, Relaxed).is_ok() {
        LINEAGE.fetch_add(1, Relaxed);
        ARMED_WITH.store(attach_state.0, Release);
        control_page::replace(AttachState::FRESH, attach_state);
    }
}

/// Prepares the process to record under `attach_state`. False in a process that the attach state is
/// not for.
pub fn arm(attach_state: AttachState) -> bool {
    let pid = sys::getpid();
    match CONTROL_PAGE.pid.load(Relaxed) {
        // Woken, and forked before its first region.
        0 if attach_state.is_from_daemon()
            && attach_state.pid() != pid
            && !attach_state.follows() =>
        {
            control_page::replace(attach_state, AttachState::DORMANT);
            return false;
        }
        0 | u32::MAX => {
            CONTROL_PAGE.pid.store(pid, Relaxed);
            let page = [
                &raw const CONTROL_PAGE as usize,
                size_of_val(&CONTROL_PAGE),
                libc::MADV_WIPEONFORK as usize,
            ];
            // SAFETY: the control page is a whole page of zero-initialised data, and zeros are
            // valid.
            unsafe { sys::call(libc::SYS_madvise, page) };
        }
        owner if owner != pid => return false,
        _ => {}
    }
    ARMED_WITH.store(attach_state.0, Release);
    true
}

/// A child will find the control page wiped, and the attach state may have changed since [`arm`].
pub fn remember_attach_state() {
    if is_armed() && CONTROL_PAGE.pid.load(Relaxed) != 0 {
        ARMED_WITH.store(control_page::attach_state().0, Release);
    }
}

/// Wipes the control page by hand, for kernels and sandboxes in which `madvise` did not take.
///
/// # Safety
///
/// The calling thread must be the only one, as it is just after a fork.
pub unsafe fn in_child() {
    CONTROL_PAGE.attach_state.store(AttachState::FRESH.0, Relaxed);
    CONTROL_PAGE.pid.store(0, Relaxed);
    CONTROL_PAGE.spares.store(0, Relaxed);
    // SAFETY: the locks are held only with signals blocked, so not by a thread that forks.
    unsafe {
        CONTROL_PAGE.registering.reset();
        CONTROL_PAGE.mapping.reset();
        CONTROL_PAGE.collecting.reset();
    }
}

pub fn is_armed() -> bool {
    ARMED_WITH.load(Acquire) != AttachState::FRESH.0
}
