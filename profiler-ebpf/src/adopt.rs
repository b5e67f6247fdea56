//! Begins to follow tasks that exist already.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use ktau_common::key::{Key, Kind};
use ktau_common::task::{Control, TaskOptions, TaskTraits};

use crate::config::config;
use crate::kernel::{KernelTask, Pid};
use crate::maps::{self, CGROUP, FREE_SLOTS, Urgency, WANTED};
use crate::memory::Typed;
use crate::thread::Thread;
use crate::{follow, stack, syscall_table, wait};

/// `TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE`. A stopped task is in neither, and in no call.
const ASLEEP: u32 = 3;

/// The kernel's `struct bpf_iter__task`.
#[repr(C)]
pub struct TaskIterator {
    meta: *const u8,
    task: *const u8,
}

struct IteratorContext(*mut TaskIterator);

impl EbpfContext for IteratorContext {
    fn as_ptr(&self) -> *mut core::ffi::c_void {
        self.0.cast()
    }
}

/// Runs in the daemon, once for every task that it can see. It repeats the walk until one adopts
/// nothing, which catches the threads and children that appeared meanwhile.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub fn adopt_tasks(iterator: *mut TaskIterator) -> i32 {
    let context = IteratorContext(iterator);
    let task = KernelTask(Typed(
        Typed(iterator.cast()).load(core::mem::offset_of!(TaskIterator, task) as u32),
    ));
    let Some(control) = maps::control() else { return 0 };
    if control.namespace.get() == 0 {
        let daemon = KernelTask::current();
        let pid = Pid::of(daemon.0.untyped());
        control.namespace_level.set(pid.level());
        control.namespace.set(pid.namespace(pid.level()));
        control.daemon_pid.set(daemon.pid());
        control.daemon_task.set(daemon.leader().address());
    }
    if !task.0.0.is_null() && Thread::of(task).is_none() && is_wanted(task, control) {
        adopt(task, control);
        aya_log_ebpf::debug!(&context, "adopted thread {}", task.tid());
    }
    0
}

#[inline(always)]
fn may_follow(task: KernelTask, control: &Control) -> bool {
    // An exiting task may be past the switch at which it would be seen to end.
    !task.is_exiting() && task.tid() != 0 && task.pid() != control.daemon_pid.get()
}

#[inline(always)]
fn is_wanted(task: KernelTask, control: &Control) -> bool {
    // Without a slot it waits for the next walk, before which the daemon supplies more.
    if !may_follow(task, control) || !matches!(FREE_SLOTS.peek(), Ok(Some(_))) {
        return false;
    }
    if control.adopt_all.get() != 0 {
        return true;
    }
    WANTED.get_ptr(Pid::of(task.leader().0.untyped()).seen_by_daemon(control)).is_some()
        || control.options.get().contains(TaskOptions::FOLLOW)
            && Thread::of(task.parent())
                .is_some_and(|parent| parent.0.session.get() == control.session.get())
}

/// Without `sys_enter`, this is the first sight of a task that moves itself into the cgroup.
#[raw_tracepoint]
pub fn cgroup_joined(_: RawTracePointContext) -> i32 {
    if_in_cgroup(KernelTask::current());
    0
}

/// Adopts the current task if it has come into the watched cgroup.
#[inline(always)]
pub fn if_in_cgroup(current: KernelTask) {
    if config!(has_cgroup) != 0 {
        check_cgroup(current);
    }
}

#[inline(never)]
fn check_cgroup(current: KernelTask) {
    if CGROUP.current_task_under_cgroup(0) == Ok(true)
        && let Some(control) = maps::control()
        && control.watch_cgroup.get() != 0
        && Thread::of(current).is_none()
        && may_follow(current, control)
        && let Some(thread) = prepare(current, control)
    {
        follow::begin(thread, Key::NONE, Key::NONE);
        publish(thread, current, control, || {});
    }
}

/// Guesses from the task's state and registers what it is in the middle of.
#[inline(always)]
fn adopt(task: KernelTask, control: &Control) {
    let Some(thread) = prepare(task, control) else { return };
    let state = task.state();
    let mut syscall = Key::NONE;
    if state & ASLEEP != 0 {
        syscall = syscall_table::key_of_current_call(task);
    }
    if !syscall.is_none() {
        syscall = syscall.with_class(syscall_table::class_of_current_call(task));
    }
    let waiting = if state != 0 {
        Key::new(Kind::Blocked, syscall.routine())
    } else if task.0.field::<u8>(config!(offsets.task_on_cpu)) == 0 {
        Key::new(Kind::RunQueue, 0)
    } else {
        Key::NONE
    };
    if state != 0 && thread.is_counting() {
        thread.add_traits(TaskTraits::PARTIAL);
    }
    follow::begin(thread, syscall, waiting);
    publish(thread, task, control, || wait::sleep::begin(thread, task));
}

#[inline(always)]
fn prepare(task: KernelTask, control: &Control) -> Option<Thread> {
    let thread = follow::prepare(task, control)?;
    thread.0.session.set(control.session.get());
    thread.0.options.set(control.options.get());
    thread.0.state.set(control.initial_state.get());
    thread.frames().filter.set(control.filter.get());
    Some(thread)
}

#[inline(always)]
fn publish(thread: Thread, task: KernelTask, control: &Control, note_wait: impl FnOnce()) {
    stack::code::adopted(thread.0, task);
    wait::tables::begin(thread);
    note_wait();
    follow::publish(thread, None, Urgency::Normal);
    control.adopted.fetch_add(1);
}
