//! Names the file of a long wait that shows only afterwards: the one that `poll` or `select` has
//! found ready, or the one whose page has come in.

use ktau_common::wait::record::OutcomeRecord;
use ktau_common::wait::{Subject, ThreadWait};

use super::{file, tables};
use crate::kernel::KernelTask;
use crate::memory::{Address, user};
use crate::repeat::{Next, repeat};
use crate::stack::ring;
use crate::thread::Thread;

/// A search for the ready descriptor gives up after this many.
const MOST_DESCRIPTORS: u32 = 1024;

/// The current thread's `poll` or `select` has found something ready.
#[inline(always)]
pub fn name_ready_file(thread: Thread) {
    if tables::has_waits(thread) {
        find_ready_file(thread.number());
    }
}

/// A global function, for its loops.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_ready_file(thread: u32) -> u32 {
    let Some((thread, state)) = tables::numbered(thread) else { return 0 };
    let [first, second, _] = arguments();
    // One more than the descriptor.
    let found = &state.found;
    found.set(0);
    if state.subject.get() == Subject::Poll {
        repeat!((second as u32).min(MOST_DESCRIPTORS), thread: Thread, try_pollfd);
    } else {
        let words = (first as u32).min(MOST_DESCRIPTORS).div_ceil(32);
        repeat!(words, thread: Thread, try_descriptor_set);
    }
    if found.get() != 0 {
        tell(thread, state, file::behind(thread, found.get() as u32 - 1));
    }
    0
}

#[inline(always)]
fn arguments() -> [u64; 3] {
    let task = KernelTask::current();
    let (registers, compat) = (task.registers(), task.in_compat_syscall());
    [
        registers.first_argument(compat),
        registers.second_argument(compat),
        registers.third_argument(),
    ]
}

/// A `pollfd` is a descriptor, the wanted events and the returned ones.
#[inline(always)]
fn try_pollfd(index: u32, thread: Thread) -> Next {
    let entry = user::<u64>(arguments()[0] + 8 * u64::from(index));
    if entry >> 48 == 0 { Next::Continue } else { note_ready(thread, u64::from(entry as u32)) }
}

#[inline(always)]
fn try_descriptor_set(index: u32, thread: Thread) -> Next {
    let ([_, readable, writable], index) = (arguments(), u64::from(index));
    match user::<u32>(readable + 4 * index) | user::<u32>(writable + 4 * index) {
        0 => Next::Continue,
        bits => note_ready(thread, 32 * index + u64::from(bits.trailing_zeros())),
    }
}

#[inline(always)]
fn note_ready(thread: Thread, descriptor: u64) -> Next {
    if let Some(state) = tables::state(thread) {
        state.found.set(descriptor + 1);
    }
    Next::Break
}

/// The current thread's fault at `address` is over.
#[cfg(not(feature = "baseline"))]
#[inline(always)]
pub fn name_mapped_file(thread: Thread, address: u64) {
    use aya_ebpf::helpers::generated::bpf_find_vma;

    use crate::config::config;
    use crate::memory::Typed;

    extern "C" fn note(_task: u64, area: *const u8, state: &&ThreadWait) -> u64 {
        state.found.set(Typed(area).follow(config!(waits.vma_file)).untyped().0);
        0
    }
    let Some(state) = tables::state(thread).filter(|it| it.awaits_page.get() != 0) else { return };
    state.awaits_page.set(0);
    state.found.set(0);
    let (task, callback) = (KernelTask::current().0.0, note as *mut _);
    // SAFETY: the helper passes its fourth argument on to the function.
    unsafe { bpf_find_vma(task as _, address, callback, (&raw const state).cast_mut().cast(), 0) };
    tell(thread, state, Address(state.found.get()));
}

/// The kernel's helper for that takes a callback.
#[cfg(feature = "baseline")]
#[inline(always)]
pub fn name_mapped_file(_: Thread, _: u64) {}

#[inline(always)]
fn tell(thread: Thread, state: &ThreadWait, file: Address) {
    let object = file::id(thread, file);
    if object != 0 {
        let header = || ring::header(OutcomeRecord::KIND, thread.0);
        tables::send(state, 0, || OutcomeRecord { header: header(), object });
    }
}
