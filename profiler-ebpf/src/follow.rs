//! Begins to follow a task, in three steps: prepare, begin, publish.

use ktau_common::id::Handle;
use ktau_common::key::{Key, Kind};
use ktau_common::message::LifecycleEvent;
use ktau_common::task::{Control, KERNEL_WORK, MAX_TASKS, TaskTraits};

use crate::config::sees_syscalls;
use crate::kernel::{self, KernelTask, Pid};
use crate::maps::{self, FREE_HANDLES, Urgency};
use crate::thread::Thread;
use crate::{memory, sandbox, slots};

/// Takes a `Task` and a slot for `task`, which is not followed until it is published.
#[inline(always)]
pub fn prepare(task: KernelTask, control: &Control) -> Option<Thread> {
    let handle = Handle::new(match FREE_HANDLES.pop() {
        Ok(Some(handle)) => handle,
        _ => control.fresh_handles.take_number().saturating_add(1).min(MAX_TASKS.into()) as u32,
    });
    let Some(state) = handle.and_then(maps::task) else {
        control.threads_not_followed.fetch_add(1);
        return None;
    };
    // SAFETY: a `Task` is all cells, and its default is all zeros.
    unsafe { memory::zero(state) };
    state.handle.set(handle);
    state.kernel_tid.set(task.tid());
    state.address.set(task.address());
    state.ids.set(task.ids(control));
    state.parent_pid.set(Pid::of(task.parent().leader().0.untyped()).seen_by_daemon(control));
    state.name.set(task.name());
    state.runtime_at_start_ns.set(task.runtime_ns());
    state.runtime_ns.set(task.runtime_ns());
    state.run_delay_ns.set(task.run_delay_ns().unwrap_or(0));
    state.counters_cpu.set(task.cpu());
    state.maxrss_at_start.set(task.maxrss());
    state.cgroup_id.set(task.cgroup_id());
    let thread = Thread(state);
    thread.add_traits(sandbox::traits_of(task));
    if task.is_kernel_worker() {
        thread.add_traits(TaskTraits::KERNEL_WORKER);
    }
    slots::give_if_missing(thread);
    Some(thread)
}

/// Starts the clock of a prepared task. See `Frames::begin`.
#[inline(always)]
pub fn begin(thread: Thread, syscall: Key, waiting: Key) {
    let syscall = if !sees_syscalls() {
        Key::NONE
    } else if thread.0.traits.get().contains(TaskTraits::KERNEL_WORKER) {
        Key::new(Kind::Syscall, KERNEL_WORK)
    } else {
        syscall
    };
    let now_ns = kernel::now_ns();
    thread.0.started_ns.set(now_ns);
    thread.frames().begin(now_ns, syscall, waiting);
}

/// A task that the daemon cannot be told of is not followed, and the lost event is counted.
#[inline(always)]
pub fn publish(thread: Thread, parent: Option<Handle>, urgency: Urgency) {
    let slot = thread.0.slot.get();
    if thread.notify(urgency, |task| LifecycleEvent::Started { task, parent, slot }) {
        maps::set_handle(thread.0.kernel_tid.get(), thread.0.handle.get());
    }
}
