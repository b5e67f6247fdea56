//! A followed thread's birth, execs and death.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::key::{Key, Kind};
use ktau_common::message::{Streamed, What};
use ktau_common::task::{
    Control, KERNEL_WORK, MAX_TASKS, SlotId, Task, option, silence, task_trait,
};

use crate::kernel::{self, KernelTask, Pid, Typed};
use crate::maps::{self, FREE_HANDLES, FREE_SLOTS, config, notice, notify};
use crate::syscall::at_exit;
use crate::thread::Thread;
use crate::{client, counters};

const CLONE_VM: u64 = 0x100;
const CLONE_VFORK: u64 = 0x4000;
const CLONE_THREAD: u64 = 0x1_0000;

/// Fires for io_uring workers too, and before the new task can run.
#[btf_tracepoint(function = "task_newtask")]
pub fn task_newtask(context: BtfTracePointContext) -> i32 {
    let Some(parent) = Thread::of(KernelTask::current()) else { return 0 };
    let Some(control) = maps::control() else { return 0 };
    let (task, flags) = (KernelTask(Typed(context.arg(0))), context.arg::<u64>(1));
    if flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM | CLONE_VFORK {
        client::lend_memory(parent, true);
        parent.0.at_exit.set(at_exit::RECLAIM_MEMORY);
    }
    let is_process = flags & CLONE_THREAD == 0;
    if is_process && !parent.has(option::FOLLOW) {
        return 0;
    }
    let Some(child) = prepare(task, control) else { return 0 };
    child.session.set(parent.0.session.get());
    child.options.set(parent.0.options.get());
    // A process in its parent's memory never enrols, and its filters are not the parent's.
    if !is_process || flags & CLONE_VM == 0 {
        child.home.set(parent.0.home.get());
    }
    child.traits.set(child.traits.get() | parent.0.traits.get() & task_trait::NO_CLOCK);
    begin(child, Key::NONE, Key::new(Kind::RunQueue, 0));
    if is_process && parent.has(option::INCLUDE) {
        inherit(child, parent.0);
    }
    if is_process && parent.has(option::STREAM) {
        kernel::copy(&child.probed_calls, &parent.0.probed_calls);
        parent.stream(Streamed::FORK, child.started_ns.get(), [child.handle.get().into(), 0, 0]);
    }
    publish(child, task, parent.0.handle.get(), is_process && parent.has(option::PROMPT));
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
pub fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    let (task, old_tid) = (KernelTask(Typed(context.arg(0))), context.arg::<u32>(1));
    let Some(thread) = Thread::with_tid(old_tid) else { return 0 };
    let Some(control) = maps::control() else { return 0 };
    if thread.0.address.get() != task.address() {
        return 0;
    }
    counters::collect(thread);
    let now_ns = kernel::now_ns();
    if old_tid != task.tid() {
        take_leaders_tid(thread, task, old_tid, now_ns);
    }
    thread.0.name.set(task.name());
    thread.0.ids.set(task.ids(control));
    if thread.0.silence.get() == silence::UNTIL_EXEC {
        thread.0.started_ns.set(now_ns);
        thread.0.silence.set(silence::NONE);
        thread.frames().begin(now_ns, Key::NONE, Key::NONE);
    }
    let bit = config!(offsets.binprm_secureexec);
    let privileged = Typed(context.arg(2)).untyped().field::<u8>(bit / 8) >> (bit % 8) & 1 != 0;
    if privileged && thread.has(option::GUARDED) {
        forget(thread, task.tid(), now_ns, What::Escaped);
        return 0;
    }
    thread.frames().exec();
    if thread.has(option::STREAM) {
        kernel::zero(&thread.0.probed_calls);
        thread.stream(Streamed::EXEC, now_ns, [0; 3]);
    }
    // The new program must not be visible through a slot that the old one could read.
    if thread.0.home.get() != 0 {
        thread.0.home.set(0);
        thread.0.offered.set(0);
        move_to(thread, free_slot(), now_ns);
    }
    let urgent = thread.has(option::PROMPT) || client::has_filter(task);
    notify(&notice(What::Executed, thread.0, now_ns, [urgent.into(), 0, 0]), urgent);
    0
}

/// A thread that execs gets its leader's id, and the leader may never be seen to die.
#[inline(always)]
fn take_leaders_tid(thread: Thread, task: KernelTask, old_tid: u32, now_ns: u64) {
    if let Some(leader) = Thread::with_tid(task.tid()) {
        forget(leader, task.tid(), now_ns, What::Ended);
    }
    if let (Some(old), Some(new)) = (maps::handle_of(old_tid), maps::handle_of(task.tid())) {
        old.set(0);
        thread.0.kernel_tid.set(task.tid());
        new.set(thread.0.handle.get() as u16);
    }
}

/// The thread leaves its CPU for the last time. The daemon closes its open frames.
#[inline(always)]
pub fn end(thread: Thread, task: KernelTask, now_ns: u64) {
    thread.0.name.set(task.name());
    forget(thread, task.tid(), now_ns, What::Ended);
}

#[inline(never)]
fn forget(thread: Thread, tid: u32, now_ns: u64, what: What) {
    if let Some(handle) = maps::handle_of(tid) {
        handle.set(0);
    }
    thread.0.ended_ns.set(now_ns);
    notify(&notice(what, thread.0, now_ns, [0; 3]), false);
}

/// Takes a `Task` and a slot for `task`, which is not followed until it is published.
#[inline(always)]
pub fn prepare(task: KernelTask, control: &Control) -> Option<&'static Task> {
    let handle = match FREE_HANDLES.pop() {
        Ok(Some(handle)) => handle,
        _ => (control.fresh_handles.fetch_add(1) + 1).min(MAX_TASKS.into()) as u32,
    };
    let Some(state) = maps::task(handle) else {
        control.threads_not_followed.fetch_add(1);
        return None;
    };
    kernel::zero(state);
    state.handle.set(handle);
    state.kernel_tid.set(task.tid());
    state.address.set(task.address());
    state.ids.set(task.ids(control));
    state.parent_pid.set(Pid::of(task.parent().leader().0.untyped()).seen_by_daemon(control));
    state.name.set(task.name());
    let worker = if task.is_kernel_worker() { task_trait::KERNEL_WORKER } else { 0 };
    state.traits.set(worker | client::sandbox_traits(task));
    give_slot(state);
    Some(state)
}

/// Starts the clock of a prepared task. See `Frames::begin`.
#[inline(always)]
pub fn begin(state: &Task, mut syscall: Key, waiting: Key) {
    if state.traits.get() & task_trait::KERNEL_WORKER != 0 {
        syscall = Key::new(Kind::Syscall, KERNEL_WORK);
    }
    let now_ns = kernel::now_ns();
    state.started_ns.set(now_ns);
    state.frames.begin(now_ns, syscall, waiting);
}

/// A task that the daemon cannot be told of is not followed, and the lost notice is counted.
#[inline(always)]
pub fn publish(state: &Task, task: KernelTask, parent: u32, urgent: bool) {
    let started = notice(
        What::Started,
        state,
        state.started_ns.get(),
        [parent.into(), state.slot.get().into(), 0],
    );
    if notify(&started, urgent)
        && let Some(handle) = maps::handle_of(task.tid())
    {
        handle.set(state.handle.get() as u16);
    }
}

#[inline(always)]
fn inherit(child: &Task, parent: &Task) {
    if let (Some(to), Some(from)) = (maps::slot(child.slot.get()), maps::slot(parent.slot.get())) {
        kernel::copy(to, from);
        to.flags.set(0);
        child.traits.set(child.traits.get() | task_trait::INHERITED);
    }
}

/// Finds a slot for a task that has none, if the daemon has supplied one by now.
#[inline(never)]
pub fn give_slot(state: &Task) {
    state.slot.set(emptied(free_slot()));
}

#[inline(always)]
fn free_slot() -> SlotId {
    FREE_SLOTS.pop().ok().flatten().unwrap_or(0)
}

#[inline(always)]
fn emptied(id: SlotId) -> SlotId {
    if let Some(slot) = maps::slot(id) {
        kernel::zero(slot);
    }
    id
}

/// Continues in another slot. The daemon adds up the old one, and frees it.
#[inline(never)]
pub fn move_to(thread: Thread, slot: SlotId, now_ns: u64) {
    let old = thread.0.slot.get();
    if thread.has(option::TRACE) {
        thread.stream(Streamed::MOVED, now_ns, [old.into(), 0, 0]);
    }
    thread.0.slot.set(emptied(slot));
    let values = [old.into(), slot.into(), thread.0.own_ns.get()];
    notify(&notice(What::Moved, thread.0, now_ns, values), false);
}
