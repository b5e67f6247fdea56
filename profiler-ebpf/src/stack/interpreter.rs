//! The frames of an interpreter, which differ while the native stack stays the same. See
//! [`ktau_common::stack::python`].

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use ktau_common::shared::opaque;
use ktau_common::stack::python::{MAX_STEPS, MAX_THREADS, Memory, PythonCodeRecord};
use ktau_common::stack::record::{INTERPRETER_WORDS, StackFlags};
use ktau_common::stack::{ProcessCode, StackId, ThreadStack, mix};
use ktau_common::task::Task;

use super::buffer::{Buffer, read_user};
use super::{ring, tables};
use crate::config::config;
use crate::kernel::{self, KernelTask};
use crate::maps::Urgency;
use crate::repeat::{Next, repeat};

/// A search can miss a state while other threads change the list. So of those that seem needless,
/// one in this many is made all the same.
const SEARCH_INTERVAL: u64 = 64;

struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn read<const N: usize>(&self, words: &mut [u64; N], address: u64, bytes: u32) -> bool {
        read_user(words, address, bytes)
    }
}

/// Appends the current thread's interpreted frames to `buffer.stack.words`, and returns their hash.
/// 0, and no words, if it has none.
#[inline(always)]
pub fn read(state: &ThreadStack, code: &ProcessCode, buffer: &mut Buffer) -> u64 {
    if code.python.pid.get() == state.pid.get().into() {
        read_python(state, code, buffer)
    } else {
        0
    }
}

#[inline(never)]
fn read_python(state: &ThreadStack, code: &ProcessCode, buffer: &mut Buffer) -> u64 {
    let walk = &mut buffer.python;
    walk.layout = code.python.layout.get();
    let thread_pointer = KernelTask::current().0.field(config!(stack_offsets.task_thread_pointer));
    walk.begin(code.python.salt.get(), thread_pointer);
    if state.python_state.get() != 0 {
        walk.try_state(&UserMemory, state.python_state.get());
    }
    if !walk.has_frames() && !find_state(state, code, buffer) {
        return 0;
    }
    repeat!(MAX_STEPS, buffer: &mut Buffer, step);
    buffer.python.finish();
    let count = opaque(buffer.python.count);
    let Some(room) = buffer.stack.words.room::<INTERPRETER_WORDS>() else { return 0 };
    if count > INTERPRETER_WORDS as u64 {
        return 0;
    }
    let words = buffer.python.words.as_ptr();
    // SAFETY: both arrays have that many words.
    unsafe { bpf_probe_read_kernel(room.as_mut_ptr().cast(), 8 * count as u32, words.cast()) };
    buffer.stack.words.count += count;
    buffer.python.hash
}

/// A search takes a read for each thread of Python's, and threads that run none would make it at
/// every event. But a native stack that once had no interpreted frames never has any, and is then
/// among the ids that were sent.
#[inline(always)]
fn find_state(state: &ThreadStack, code: &ProcessCode, buffer: &mut Buffer) -> bool {
    let native = buffer.stack.record.native;
    let Some(sent) = tables::sent(native) else { return false };
    if sent.id.get() == native {
        state.python_searches_skipped.add(1);
        if !state.python_searches_skipped.get().is_multiple_of(SEARCH_INTERVAL) {
            return false;
        }
    }
    buffer.python.begin_search(&UserMemory, code.python.runtime.get());
    repeat!(MAX_THREADS, buffer: &mut Buffer, search);
    let is_found = buffer.python.has_frames();
    if is_found {
        state.python_state.set(buffer.python.state);
    } else if buffer.stack.record.flags & StackFlags::RECOGNISED.bits() != 0 {
        // The daemon has put it into the trie, so it need not be sent.
        sent.id.set(native);
    }
    is_found
}

#[inline(always)]
fn search(_: u32, buffer: &mut Buffer) -> Next {
    if buffer.python.search(&UserMemory) { Next::Continue } else { Next::Break }
}

#[inline(always)]
fn step(_: u32, buffer: &mut Buffer) -> Next {
    if buffer.python.step(&UserMemory) { Next::Continue } else { Next::Break }
}

/// Sends the names that the daemon lacks for the stack in the buffer, which is about to be sent.
#[inline(always)]
pub fn send_names(thread: &Task, buffer: &mut Buffer) {
    if buffer.stack.record.interpreted != 0 {
        buffer.python_code.header = ring::header(PythonCodeRecord::KIND, thread);
        repeat!(buffer.stack.record.interpreted, buffer: &mut Buffer, send_name);
    }
}

#[inline(always)]
fn send_name(index: u32, buffer: &mut Buffer) -> Next {
    let Buffer { python, python_code: record, .. } = buffer;
    if let Some(key) = python.key(index).map(StackId)
        && let Some(sent) = tables::sent(key)
        && sent.id.get() != key
        && ring::has_room_for_a_stack()
        && python.describe(&UserMemory, index, record)
        && ring::send_part(record, record.bytes(), ring::wakeup_flags(Urgency::Normal))
    {
        sent.id.set(key);
    }
    Next::Continue
}

/// A forked child runs its parent's interpreter from its first instruction on.
#[inline(always)]
pub fn inherit(child_pid: u32, parent_pid: u32) {
    if let Some(parent) = tables::process_code(parent_pid).map(|code| &code.python)
        && parent.pid.get() == parent_pid.into()
        && let Some(child) = tables::process_code(child_pid).map(|code| &code.python)
    {
        child.layout.set(parent.layout.get());
        child.runtime.set(parent.runtime.get());
        child.salt.set(mix(kernel::now_ns(), child_pid.into()));
        child.pid.set(child_pid.into());
    }
}

/// The thread's pid belongs to a new process or a new program.
#[inline(always)]
pub fn forget(state: &ThreadStack, code: &ProcessCode) {
    if code.python.pid.get() == state.pid.get().into() {
        code.python.pid.set(0);
    }
}
