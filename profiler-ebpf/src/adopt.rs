//! Begins to follow tasks that exist already.

use aya_ebpf::EbpfContext;
use ktau_common::key::{Key, Kind};
use ktau_common::task::{Control, option, task_trait};

use crate::kernel::{KernelTask, Pid, Typed};
use crate::maps::{self, CGROUP, FREE_SLOTS, WANTED, config};
use crate::thread::Thread;
use crate::{life, syscall};

/// `TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE`. A stopped task is in neither, and in no call.
const ASLEEP: u32 = 3;
const PF_EXITING: u32 = 4;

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
    let task =
        KernelTask(Typed(iterator.cast()).follow(core::mem::offset_of!(TaskIterator, task) as u32));
    let Some(control) = maps::control() else { return 0 };
    if control.namespace.get() == 0 {
        let daemon = KernelTask::current();
        let pid = Pid::of(daemon.0.untyped());
        control.namespace_level.set(pid.level());
        control.namespace.set(pid.namespace(pid.level()));
        control.daemon_pid.set(daemon.pid());
    }
    if !task.0.0.is_null() && Thread::of(task).is_none() && is_wanted(task, control) {
        adopt(task, control);
        aya_log_ebpf::debug!(&context, "adopted thread {}", task.tid());
    }
    0
}

#[inline(always)]
fn is_wanted(task: KernelTask, control: &Control) -> bool {
    // An exiting task may be past the switch at which it would be seen to end.
    let exiting = task.0.field::<u32>(config!(offsets.task_flags)) & PF_EXITING != 0;
    // Without a slot it waits for the next walk, before which the daemon supplies more.
    if exiting
        || !matches!(FREE_SLOTS.peek(), Ok(Some(_)))
        || task.pid() == control.daemon_pid.get()
    {
        return false;
    }
    if control.adopt_all.get() != 0 {
        return true;
    }
    WANTED.get_ptr(Pid::of(task.leader().0.untyped()).seen_by_daemon(control)).is_some()
        || control.options.get() & option::FOLLOW != 0
            && Thread::of(task.parent())
                .is_some_and(|parent| parent.0.session.get() == control.session.get())
}

/// Adopts the current task if it has come into the watched cgroup.
#[inline(never)]
pub fn if_in_cgroup(current: KernelTask) {
    if CGROUP.current_task_under_cgroup(0) == Ok(true)
        && let Some(control) = maps::control()
        && control.watch_cgroup.get() != 0
        && current.pid() != control.daemon_pid.get()
    {
        adopt(current, control);
    }
}

#[inline(always)]
fn adopt(task: KernelTask, control: &Control) {
    let Some(state) = life::prepare(task, control) else { return };
    state.session.set(control.session.get());
    state.options.set(control.options.get());
    state.silence.set(control.silence.get());
    let sleep = task.state();
    let syscall = if sleep & ASLEEP != 0 { syscall::key_of_sleeper(task) } else { Key::NONE };
    let waiting = if sleep != 0 {
        Key::new(Kind::Blocked, syscall.routine())
    } else if task.0.field::<u8>(config!(offsets.task_on_cpu)) == 0 {
        Key::new(Kind::RunQueue, 0)
    } else {
        Key::NONE
    };
    if sleep != 0 && control.silence.get() == 0 {
        state.traits.set(state.traits.get() | task_trait::PARTIAL);
    }
    life::begin(state, syscall, waiting);
    life::publish(state, task, 0, false);
    control.adopted.fetch_add(1);
}
