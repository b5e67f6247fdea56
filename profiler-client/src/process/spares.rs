//! The memory of threads that have ended, kept for later ones. Those then need no new mappings, no
//! page faults and no word with the daemon. Block signals before calling anything here.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;

use ktau_common::protocol::{AttachState, MAX_SPARES, Op, RegisterReply};
use ktau_core::engine::INITIAL_BYTES;

use super::control_page::{self, CONTROL_PAGE};
use super::memory::ThreadMemory;
use super::threads::ThreadEntry;
use crate::sys;

#[derive(Clone, Copy)]
struct Spare {
    entry: &'static ThreadEntry,
    token: u32,
    reply: RegisterReply,
}

/// Oldest first, since the daemon reads them in that order. Its length is in the control page, so
/// that a child process finds it empty.
struct Queue {
    spares: [Option<Spare>; MAX_SPARES],
    first: usize,
}

struct UnderLock(UnsafeCell<Queue>);
// SAFETY: it is used only while `CONTROL_PAGE.mapping` is held.
unsafe impl Sync for UnderLock {}

static QUEUE: UnderLock = UnderLock(UnsafeCell::new(Queue { spares: [None; _], first: 0 }));

/// Keeps a thread's memory as a spare, and says so, or else releases it.
///
/// # Safety
///
/// As for [`ThreadEntry::release`].
pub unsafe fn keep_or_release(
    entry: &'static ThreadEntry,
    attach_state: AttachState,
    reply: RegisterReply,
) -> bool {
    let token = attach_state.token();
    // An arena that has grown would hold on to its memory.
    let is_reusable = (reply.spare_slot != 0 || !attach_state.is_from_daemon())
        && token == control_page::attach_state().token()
        && entry.arena_len.load(Relaxed) == INITIAL_BYTES;
    entry.is_spare.store(true, Relaxed);
    let is_kept = is_reusable && push(Spare { entry, token, reply });
    if !is_kept {
        // SAFETY: the caller vouches for it.
        unsafe { entry.release() };
    }
    is_kept
}

/// The oldest spare, if the daemon has read it. Its slot is then offered to the calling thread.
pub fn take(attach_state: AttachState) -> Option<(ThreadMemory, RegisterReply)> {
    loop {
        let spare @ Spare { entry, token, reply } = pop()?;
        if token != attach_state.token() {
            // SAFETY: nobody uses a spare.
            unsafe { entry.release() };
            continue;
        }
        // SAFETY: it has been taken from the queue.
        let memory = unsafe { ThreadMemory::of_spare(entry) };
        if attach_state.is_from_daemon() && !claim(&memory, reply.spare_slot) {
            // At the back, one that the daemon has lost sight of holds up no other.
            if !push(spare) {
                // SAFETY: nobody uses a spare.
                unsafe { entry.release() };
            }
            return None;
        }
        // SAFETY: the arena is this thread's now. Without its first word, readers find it empty.
        unsafe { entry.arena().cast::<u64>().write(0) };
        entry.is_spare.store(false, Relaxed);
        return Some((memory, reply));
    }
}

fn claim(memory: &ThreadMemory, spare_slot: u32) -> bool {
    let generation = &memory.slot.generation;
    let before = generation.get();
    sys::mark(Op::ClaimSpare, spare_slot.into());
    before != 0 && generation.get() == 0
}

fn push(spare: Spare) -> bool {
    with_queue(|queue, len| {
        if len < MAX_SPARES {
            queue.spares[(queue.first + len) % MAX_SPARES] = Some(spare);
            CONTROL_PAGE.spares.store(len as u32 + 1, Relaxed);
        }
        len < MAX_SPARES
    })
}

fn pop() -> Option<Spare> {
    with_queue(|queue, len| {
        CONTROL_PAGE.spares.store(len.checked_sub(1)? as u32, Relaxed);
        let first = queue.first;
        queue.first = (first + 1) % MAX_SPARES;
        queue.spares[first].take()
    })
}

fn with_queue<T>(work: impl FnOnce(&mut Queue, usize) -> T) -> T {
    let _locked = CONTROL_PAGE.mapping.lock();
    // SAFETY: the lock is held.
    work(unsafe { &mut *QUEUE.0.get() }, CONTROL_PAGE.spares.load(Relaxed) as usize)
}
