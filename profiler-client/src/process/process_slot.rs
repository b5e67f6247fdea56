//! The process's first slot, in which the eBPF programs answer all of its threads.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use ktau_common::protocol::AttachState;
use ktau_common::slot::Slot;

use super::slot_pages;
use crate::sys::Descriptor;

static ADDRESS: AtomicUsize = AtomicUsize::new(0);
/// Of the daemon that it came from.
static TOKEN: AtomicU32 = AtomicU32::new(0);
/// Of the process that it was given to. A child uses its parent's until it has its own.
static LINEAGE: AtomicU32 = AtomicU32::new(0);

/// True once a seccomp filter might kill the process for the library's system calls.
pub fn is_sandboxed() -> bool {
    of_any_daemon().is_some_and(|slot| slot.sandboxed.get() != 0)
}

/// The slot in which this daemon's programs answer, if there is one yet.
pub fn get(attach_state: AttachState) -> Option<&'static Slot> {
    of_any_daemon().filter(|_| TOKEN.load(Acquire) == attach_state.token())
}

/// Whether that is still an ancestor's.
pub fn is_inherited(attach_state: AttachState, lineage: u32) -> bool {
    get(attach_state).is_some() && LINEAGE.load(Relaxed) != lineage
}

fn of_any_daemon() -> Option<&'static Slot> {
    // SAFETY: it is a mapping of a slot's size that may be replaced, but is never unmapped.
    unsafe { (ADDRESS.load(Acquire) as *const Slot).as_ref() }
}

/// Keeps the slot if the process has none of its own, as the daemon does. Hold `registering`.
pub fn offer(attach_state: AttachState, lineage: u32, slots: &Descriptor, offset: usize) {
    if get(attach_state).is_some() && LINEAGE.load(Relaxed) == lineage {
        return;
    }
    // SAFETY: an earlier slot came from this call.
    if let Some(address) = unsafe { slot_pages::replace(ADDRESS.load(Relaxed), slots, offset) } {
        ADDRESS.store(address, Release);
        LINEAGE.store(lineage, Relaxed);
        TOKEN.store(attach_state.token(), Release);
    }
}
