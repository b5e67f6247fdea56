//! The maps for waits. The daemon shrinks them to one entry for a run that records none.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use ktau_common::config::SYSCALLS;
use ktau_common::shared::{Shared, checked};
use ktau_common::stack::mix;
use ktau_common::wait::record::SumRecord;
use ktau_common::wait::sums::{Sum, SumCache};
use ktau_common::wait::{SENT_IDS, Subject, ThreadWait, WaitKey};

use crate::arch::{Arch, Native};
use crate::config::{CONFIG, config, configured};
use crate::memory;
use crate::stack::ring;
use crate::thread::Thread;
use crate::wait_state::{self, WAIT_THREADS};

const MMAPABLE: usize = BPF_F_MMAPABLE as usize;

#[btf_map]
static WAIT_SUMS: Array<SumCache, 1, MMAPABLE> = Array::new();
/// The ids that the daemon has been told of. One that has lost its place here is sent again.
#[btf_map]
static WAIT_IDS: Array<Shared<u64>, { SENT_IDS as usize }, MMAPABLE> = Array::new();

#[inline(always)]
pub fn is_on() -> bool {
    config!(waits.is_on) != 0
}

#[inline(always)]
pub fn has_waits(thread: Thread) -> bool {
    wait_state::has_waits(thread.0)
}

#[inline(always)]
pub fn state(thread: Thread) -> Option<&'static ThreadWait> {
    wait_state::of(thread.0)
}

/// For a global function.
#[inline(always)]
pub fn numbered(number: u32) -> Option<(Thread, &'static ThreadWait)> {
    Some((Thread::numbered(number)?, WAIT_THREADS.get(number)?))
}

/// Forgets the thread that last had this one's handle.
#[inline(always)]
pub fn begin(thread: Thread) {
    let Some(state) = state(thread) else { return };
    // SAFETY: both are cells that hold integers.
    unsafe {
        memory::zero(state);
        if let Some(cache) = WAIT_SUMS.get(thread.number()) {
            memory::zero(cache);
        }
    }
}

/// Like [`begin`], for a thread that `parent` has just made.
#[inline(always)]
pub fn begin_child(child: Thread, parent: Thread, is_process: bool) {
    begin(child);
    if let (Some(own), Some(parents)) = (state(child), state(parent)) {
        let inherited_ns = parents.process_started_ns.get();
        own.process_started_ns.set(if is_process {
            child.0.started_ns.get()
        } else {
            inherited_ns
        });
    }
}

/// See [`ThreadWait::arena_link`].
#[inline(always)]
pub fn link_arena(thread: Thread, address: u64) {
    if let Some(state) = state(thread) {
        state.arena_link.set(address);
    }
}

#[inline(always)]
pub fn subject_of(number: u32, compat: bool) -> Subject {
    let number = Native::table_number(number) as usize;
    let index = if compat { number + SYSCALLS } else { number };
    match checked(&CONFIG.waits.subjects, index) {
        Some(subject) if number < SYSCALLS => configured(subject),
        _ => Subject::Nothing,
    }
}

/// The daemon keeps ids by session and process, so these are part of an id.
#[inline(always)]
pub fn id_for(thread: Thread, hash: u64) -> u64 {
    let session = thread.0.session.get().map_or(0, |session| session.get());
    let process = u64::from(session) << 32 | u64::from(thread.0.ids.get().pid);
    let started_ns = state(thread).map_or(0, |state| state.process_started_ns.get());
    mix(mix(started_ns, hash), process) | 1 << 63
}

/// Has the daemon told what `id` stands for, unless it knows. `send` says whether that worked.
#[inline(always)]
pub fn describe_once(id: u64, send: impl FnOnce() -> bool) {
    if let Some(sent) = WAIT_IDS.get(id as u32 % SENT_IDS)
        && sent.get() != id
        && ring::has_room_for_a_wait()
        && send()
    {
        sent.set(id);
    }
}

/// Sends a record that stands for so many events, or counts them as lost.
#[inline(always)]
pub fn send<T: 'static>(state: &ThreadWait, events: u64, record: impl FnOnce() -> T) {
    let has_room = ring::has_room_for_a_wait();
    match has_room.then(|| ring::STACK_RECORDS.reserve_untyped::<T>(0)).flatten() {
        Some(mut entry) => {
            entry.write(record());
            entry.submit(ring::wakeup_flags(crate::maps::Urgency::Normal));
        }
        None => state.events_lost.add(events),
    }
}

/// Adds one event to the thread's sums.
#[inline(always)]
pub fn add(thread: Thread, state: &ThreadWait, key: &WaitKey, time_ns: u64, extent: u64) {
    let header = || ring::header(SumRecord::KIND, thread.0);
    match WAIT_SUMS.get(thread.number()) {
        Some(cache) => cache.add(key, time_ns, extent, |evicted| {
            send(state, evicted.get().calls, || SumRecord { header: header(), sum: evicted.get() });
        }),
        None => send(state, 1, || SumRecord {
            header: header(),
            sum: Sum { key: *key, calls: 1, time_ns, extent },
        }),
    }
}
