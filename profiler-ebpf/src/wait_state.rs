//! Each followed thread's current wait.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use ktau_common::id::Handle;
use ktau_common::key::{Key, Kind};
use ktau_common::task::{Task, TaskOptions};
use ktau_common::wait::ThreadWait;

use crate::config::config;

#[btf_map]
pub static WAIT_THREADS: Array<ThreadWait, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[inline(always)]
pub fn has_waits(thread: &Task) -> bool {
    config!(waits.is_on) != 0 && thread.options.get().contains(TaskOptions::WAITS)
}

#[inline(always)]
pub fn of(thread: &Task) -> Option<&'static ThreadWait> {
    if !has_waits(thread) {
        return None;
    }
    WAIT_THREADS.get(thread.handle.get().map_or(0, Handle::get))
}

/// Takes the very span that the thread's slot has got, so that the two add up alike.
///
/// Any program may end a wait, in a repair. Each would take longer to verify if it added the wait
/// up too, so that is left to the scheduler's.
#[inline(always)]
pub fn ended(thread: &Task, key: Key, end_ns: u64, time_ns: u64) {
    if key.is(Kind::Blocked)
        && let Some(state) = of(thread)
    {
        state.routine.set(key.id());
        state.end_ns.set(end_ns);
        state.time_ns.set(time_ns);
        state.has_ended.set(1);
    }
}
