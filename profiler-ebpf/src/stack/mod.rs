//! Finds the stack at which a thread enters the kernel, and adds up its spans by stack. See
//! [`ktau_common::stack`].

pub mod buffer;
pub mod code;
mod identify;
mod interpreter;
pub mod ring;
mod scan;
mod tables;

use ktau_common::key::Key;
use ktau_common::slot::Level;
use ktau_common::stack::costs::StackCost;
use ktau_common::stack::record::CostRecord;
use ktau_common::stack::{StackId, ThreadStack};
use ktau_common::task::Task;

use crate::config::sees_syscalls;
use crate::kernel::KernelTask;

/// The current thread has come from user mode. All its spans until it does so again, nested ones
/// too, belong to the stack that it has now.
#[inline(always)]
pub fn enter(thread: &Task) {
    if is_recording(thread) {
        identify::identify(thread);
    }
}

#[inline(always)]
pub fn is_recording(thread: &Task) -> bool {
    tables::recording(thread).is_some()
}

/// The stack of the thread's latest entry into the kernel.
#[inline(always)]
pub fn current(thread: &Task) -> Option<StackId> {
    tables::recording(thread).map(|state| state.current.get())
}

/// An interrupt has come, perhaps from user mode.
#[inline(always)]
pub fn interrupt(thread: &Task) {
    if tables::has_stacks(thread) && thread.frames.is_in_user_mode() {
        enter(thread);
    }
}

/// The current thread takes a signal, perhaps for a trap that no program saw.
#[inline(always)]
pub fn signal(thread: &Task) {
    if let Some(state) = tables::recording(thread) {
        if has_moved(state, KernelTask::current()) {
            identify::identify(thread);
        }
        if state.own.get().contains(state.stack_pointer.get()) {
            state.interrupted_at.set(state.stack_pointer.get());
        }
    }
}

/// The current thread is about to leave its CPU, perhaps after an entry that no program saw.
#[inline(always)]
pub fn switch_out(thread: &Task) {
    if let Some(state) = tables::recording(thread)
        && thread.frames.is_in_user_mode()
        && (!sees_syscalls() || has_moved(state, KernelTask::current()))
    {
        identify::identify(thread);
    }
}

#[inline(always)]
fn has_moved(state: &ThreadStack, task: KernelTask) -> bool {
    let registers = task.registers();
    state.instruction_pointer.get() != registers.instruction_pointer()
        || state.stack_pointer.get() != registers.stack_pointer()
}

/// Adds a span, or a sample, to the thread's current stack.
#[inline(always)]
pub fn add(thread: &Task, level: Level, key: Key, time_ns: u64, exclusive_ns: u64) {
    if tables::has_stacks(thread) {
        add_to_stack(tables::number_of(thread), level as u32, key.0, time_ns, exclusive_ns);
    }
}

/// A global function, since every program records in several places. 0 if the span is lost.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_to_stack(
    thread: u32,
    level: u32,
    key: u32,
    time_ns: u64,
    exclusive_ns: u64,
) -> u32 {
    let Some((thread, state)) = tables::numbered(thread) else { return 0 };
    if state.is_paused.get() != 0 {
        return 1;
    }
    let mut cost = StackCost { stack: state.current.get(), key, calls: 1, time_ns, exclusive_ns };
    let mut number = 0;
    let mut begin = || number = state.evictions_begun.fetch_add(1);
    match tables::cost_cache(thread) {
        Some(cache) if !cache.add(level as usize, &mut cost, &mut begin) => return 1,
        Some(_) => {}
        None => begin(),
    }
    let sent =
        ring::send(CostRecord { header: ring::header(CostRecord::KIND, thread), number, cost });
    if !sent {
        state.events_lost.fetch_add(cost.calls.into());
    }
    state.evictions_ended.fetch_add(1);
    sent.into()
}
