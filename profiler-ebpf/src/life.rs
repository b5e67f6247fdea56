//! A followed thread's birth, execs and death.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::id::Handle;
use ktau_common::key::{Key, Kind};
use ktau_common::message::{LifecycleEvent, StreamEvent};
use ktau_common::slot::SlotFlags;
use ktau_common::task::{TaskOptions, TaskState, TaskTraits};

use crate::config::{config, sees_syscalls};
use crate::kernel::{self, KernelTask};
use crate::maps::{self, Urgency};
use crate::memory::{self, Typed};
use crate::thread::Thread;
use crate::{adopt, counters, follow, sandbox, slots, stack, vfork, wait};

const CLONE_VM: u64 = 0x100;
const CLONE_VFORK: u64 = 0x4000;
const CLONE_THREAD: u64 = 0x1_0000;

/// Fires for io_uring workers too, and before the new task can run.
#[btf_tracepoint(function = "task_newtask")]
pub fn task_newtask(context: BtfTracePointContext) -> i32 {
    if !sees_syscalls() {
        adopt::if_in_cgroup(KernelTask::current());
    }
    let Some(parent) = Thread::of(KernelTask::current()) else { return 0 };
    let Some(control) = maps::control() else { return 0 };
    let (task, flags) = (KernelTask(Typed(context.arg(0))), context.arg::<u64>(1));
    if flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM | CLONE_VFORK {
        vfork::begin(parent);
    }
    let is_process = flags & CLONE_THREAD == 0;
    if is_process && !parent.has(TaskOptions::FOLLOW) {
        return 0;
    }
    let Some(child) = follow::prepare(task, control) else { return 0 };
    child.0.session.set(parent.0.session.get());
    child.0.options.set(parent.0.options.get());
    // A process in its parent's memory never registers, and its filters are not the parent's.
    if !is_process || flags & CLONE_VM == 0 {
        child.0.process_slot.set(parent.0.process_slot.get());
    }
    child.add_traits(parent.0.traits.get() & TaskTraits::NO_CLOCK);
    child.frames().filter.set(parent.frames().filter.get());
    follow::begin(child, Key::NONE, Key::new(Kind::RunQueue, 0));
    if is_process && parent.has(TaskOptions::INCLUDE) {
        inherit_counters(child, parent);
    }
    if is_process && parent.has(TaskOptions::STREAM) {
        // SAFETY: it is an array of cells.
        unsafe { memory::copy(&child.0.probed_calls, &parent.0.probed_calls) };
        if let Some(handle) = child.0.handle.get() {
            parent.stream(child.0.started_ns.get(), StreamEvent::Fork { child: handle });
        }
    }
    stack::code::new_task(child.0, task, parent.0);
    wait::tables::begin_child(child, parent, is_process);
    let urgency = Urgency::urgent_if(is_process && parent.has(TaskOptions::PROMPT));
    follow::publish(child, parent.0.handle.get(), urgency);
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
pub fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    let (task, old_tid) = (KernelTask(Typed(context.arg(0))), context.arg::<u32>(1));
    let Some(thread) = Thread::with_tid(old_tid) else {
        if !sees_syscalls() {
            adopt::if_in_cgroup(task);
        }
        return 0;
    };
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
    thread.0.maxrss_at_start.set(task.maxrss());
    thread.0.cgroup_id.set(task.cgroup_id());
    if thread.0.state.get() == TaskState::AwaitingExec {
        thread.0.started_ns.set(now_ns);
        thread.0.runtime_at_start_ns.set(task.runtime_ns());
        thread.0.state.set(TaskState::Counting);
        thread.frames().begin(now_ns, Key::NONE, Key::NONE);
    }
    let bit = config!(offsets.binprm_secureexec);
    let privileged = Typed(context.arg(2)).untyped().field::<u8>(bit / 8) >> (bit % 8) & 1 != 0;
    if privileged && thread.has(TaskOptions::GUARDED) {
        forget(thread, task.tid(), now_ns, |task| LifecycleEvent::GainedPrivileges { task });
        return 0;
    }
    thread.frames().exec();
    stack::code::executed(thread.0);
    wait::tables::link_arena(thread, 0);
    if !sees_syscalls() {
        sandbox::examine_again(thread, task);
    }
    if thread.has(TaskOptions::STREAM) {
        // SAFETY: it is an array of cells that hold integers.
        unsafe { memory::zero(&thread.0.probed_calls) };
        thread.stream(now_ns, StreamEvent::Exec);
    }
    // The new program must not be visible through a slot that the old one could read.
    if thread.0.process_slot.get().is_some() {
        thread.0.process_slot.set(None);
        thread.0.offered.set(None);
        slots::move_to(thread, slots::take_free(), now_ns);
    }
    let urgent = thread.has(TaskOptions::PROMPT) || sandbox::has_filter(task);
    thread.notify(Urgency::urgent_if(urgent), |task| LifecycleEvent::Executed { task, urgent });
    0
}

/// A thread that execs gets its leader's id, and the leader may never be seen to die.
#[inline(always)]
fn take_leaders_tid(thread: Thread, task: KernelTask, old_tid: u32, now_ns: u64) {
    if let Some(leader) = Thread::with_tid(task.tid()) {
        forget(leader, task.tid(), now_ns, |task| LifecycleEvent::Ended { task });
    }
    maps::set_handle(old_tid, None);
    thread.0.kernel_tid.set(task.tid());
    maps::set_handle(task.tid(), thread.0.handle.get());
}

/// The thread leaves its CPU for the last time. The daemon closes its open frames.
#[inline(always)]
pub fn end(thread: Thread, task: KernelTask, now_ns: u64) {
    thread.0.name.set(task.name());
    thread.0.maxrss_at_end.set(task.maxrss());
    forget(thread, task.tid(), now_ns, |task| LifecycleEvent::Ended { task });
}

#[inline(always)]
fn forget(thread: Thread, tid: u32, now_ns: u64, event: impl FnOnce(Handle) -> LifecycleEvent) {
    maps::set_handle(tid, None);
    thread.0.ended_ns.set(now_ns);
    thread.notify(Urgency::Normal, event);
}

#[inline(always)]
fn inherit_counters(child: Thread, parent: Thread) {
    if let (Some(to), Some(from)) =
        (maps::slot(child.0.slot.get()), maps::slot(parent.0.slot.get()))
    {
        // SAFETY: a slot is all cells.
        unsafe { memory::copy(to, from) };
        to.flags.set(SlotFlags::empty());
        child.add_traits(TaskTraits::INHERITED);
    }
}
