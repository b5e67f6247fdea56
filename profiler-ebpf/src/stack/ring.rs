//! Sends records to the daemon.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_RING_SIZE};
use aya_ebpf::btf_maps::{Array, RingBuf};
use aya_ebpf::helpers::generated::{bpf_ringbuf_output, bpf_ringbuf_query};
use aya_ebpf::macros::btf_map;
use ktau_common::shared::Shared;
use ktau_common::stack::record::Header;
use ktau_common::task::Task;

use crate::kernel;
use crate::maps::{self, Urgency};

/// The daemon is woken once this much is waiting.
const BATCH_BYTES: u64 = 512 << 10;
/// Waking it costs the thread an interrupt, and perhaps its CPU.
const WAKEUP_INTERVAL_NS: u64 = 1_000_000;

/// The daemon enlarges this for a run with stacks.
#[btf_map]
pub static STACK_RECORDS: RingBuf<u64, { 512 << 10 }> = RingBuf::new();
#[btf_map]
static LAST_WAKEUP: Array<Shared<u64>, 1> = Array::new();

#[inline(always)]
pub fn header(kind: u32, task: &Task) -> Header {
    Header { kind, task: task.handle.get(), session: task.session.get(), pid: task.ids.get().pid }
}

/// False if the ring is full.
#[inline(always)]
pub fn send<T: 'static>(record: T) -> bool {
    let Some(mut entry) = STACK_RECORDS.reserve_untyped(0) else { return false };
    entry.write(record);
    entry.submit(wakeup_flags(Urgency::Normal));
    true
}

/// Sends the first `bytes` of a record that lies in a map.
#[inline(always)]
pub fn send_part<T>(record: &T, bytes: u64, flags: u64) -> bool {
    let bytes = ktau_common::shared::opaque(bytes);
    let record = core::ptr::from_ref(record).cast_mut().cast();
    // SAFETY: the pointer is to a ring buffer, and the record has that many bytes.
    bytes <= size_of::<T>() as u64
        && unsafe { bpf_ringbuf_output(ring(), record, bytes, flags) } == 0
}

/// Stacks leave half of the ring to the small records, whose loss does more harm.
#[inline(always)]
pub fn has_room_for_a_stack() -> bool {
    query(BPF_RB_AVAIL_DATA) < query(BPF_RB_RING_SIZE) / 2
}

/// Waits leave a quarter of it to mappings and costs.
#[inline(always)]
pub fn has_room_for_a_wait() -> bool {
    query(BPF_RB_AVAIL_DATA) < query(BPF_RB_RING_SIZE) / 4 * 3
}

#[inline(always)]
pub fn wakeup_flags(urgency: Urgency) -> u64 {
    let mut wakes = false;
    if (urgency == Urgency::Urgent || query(BPF_RB_AVAIL_DATA) >= BATCH_BYTES)
        && let Some(last_ns) = LAST_WAKEUP.get(0)
    {
        let now_ns = kernel::now_ns();
        wakes = now_ns.wrapping_sub(last_ns.get()) >= WAKEUP_INTERVAL_NS;
        if wakes {
            last_ns.set(now_ns);
        }
    }
    maps::wakeup_flags(wakes)
}

#[inline(always)]
fn query(what: u32) -> u64 {
    // SAFETY: the pointer is to a ring buffer.
    unsafe { bpf_ringbuf_query(ring(), what.into()) }
}

#[inline(always)]
fn ring() -> *mut core::ffi::c_void {
    core::ptr::from_ref(&STACK_RECORDS).cast_mut().cast()
}
