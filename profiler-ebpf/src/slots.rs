//! Gives threads their slots.

use ktau_common::id::SlotId;
use ktau_common::message::{LifecycleEvent, SlotChange, StreamEvent};
use ktau_common::task::TaskOptions;

use crate::maps::{self, FREE_SLOTS, Urgency};
use crate::memory;
use crate::thread::Thread;

/// Finds a slot for a thread that has none, if the daemon has supplied one by now.
#[inline(always)]
pub fn give_if_missing(thread: Thread) {
    if thread.0.slot.get().is_none() {
        give(thread);
    }
}

#[inline(never)]
fn give(thread: Thread) {
    thread.0.slot.set(emptied(take_free()));
}

#[inline(always)]
pub fn take_free() -> Option<SlotId> {
    FREE_SLOTS.pop().ok().flatten().and_then(SlotId::new)
}

/// Continues in another slot. The daemon adds up the old one, and frees it.
#[inline(never)]
pub fn move_to(thread: Thread, slot: Option<SlotId>, now_ns: u64) {
    let old = thread.0.slot.get();
    if thread.has(TaskOptions::TRACE) {
        thread.stream(now_ns, StreamEvent::LeavingSlot { slot: old });
    }
    thread.0.slot.set(emptied(slot));
    let change = SlotChange { old, new: slot, time_ns: now_ns, own_ns: thread.0.own_ns.get() };
    thread.notify(Urgency::Normal, |task| LifecycleEvent::SlotChanged { task, change });
}

#[inline(always)]
fn emptied(id: Option<SlotId>) -> Option<SlotId> {
    if let Some(slot) = maps::slot(id) {
        // SAFETY: a slot is all cells, and zeros are an empty one.
        unsafe { memory::zero(slot) };
    }
    id
}
