//! Watches for seccomp filters that would punish the client's system calls, and tells the client.
//!
//! Where system calls are traced, a new filter is examined as its call returns. Otherwise
//! [`percpu_allocated`] sees it being built, too early to examine it, and assumes the worst.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use ktau_common::config::{SYSCALLS, SyscallTraits};
use ktau_common::message::LifecycleEvent;
use ktau_common::slot::SlotFlags;
use ktau_common::task::TaskTraits;

use crate::config::config;
use crate::kernel::KernelTask;
use crate::maps::{self, Urgency};
use crate::thread::Thread;
use crate::{syscall_table, vfork};

const SECCOMP_MODE_STRICT: u32 = 1;
const PR_SET_SECCOMP: u32 = 22;

/// A filter is a BPF program, and each of those gets per-CPU statistics.
#[raw_tracepoint]
pub fn percpu_allocated(_: RawTracePointContext) -> i32 {
    let current = KernelTask::current();
    let call = syscall_table::traits_of_current_call(current);
    let option = current.registers().first_argument(current.in_compat_syscall()) as u32;
    if call.contains(SyscallTraits::SANDBOXES)
        && (option == PR_SET_SECCOMP || !call.contains(SyscallTraits::PRCTL))
    {
        vfork::forbid_asking(current);
        if let Some(thread) = Thread::counting(current) {
            restrict(thread, TaskTraits::SANDBOXED);
        }
    }
    0
}

#[inline(always)]
pub fn has_filter(task: KernelTask) -> bool {
    seccomp_mode(task) != 0
}

/// The kernel keeps a bit for each system call that a task's filters allow whatever its arguments.
#[inline(never)]
pub fn traits_of(task: KernelTask) -> TaskTraits {
    match seccomp_mode(task) {
        0 => return TaskTraits::empty(),
        SECCOMP_MODE_STRICT => return TaskTraits::SANDBOXED | TaskTraits::NO_CLOCK,
        _ if config!(offsets.filter_allowed) == 0 => return TaskTraits::SANDBOXED,
        _ => {}
    }
    let filter = task.0.untyped().follow(config!(offsets.task_seccomp_filter));
    let allowed: [u64; SYSCALLS / 64] = filter.field(config!(offsets.filter_allowed));
    let missing = (0..allowed.len())
        .fold(0, |bits, word| bits | config!(client_syscalls[word]) & !allowed[word]);
    if missing == 0 { TaskTraits::empty() } else { TaskTraits::SANDBOXED }
}

/// Replaces what was assumed of the thread's filters by what they really allow.
#[inline(always)]
pub fn examine_again(thread: Thread, task: KernelTask) {
    thread.0.traits.set((thread.0.traits.get() - TaskTraits::SANDBOXED) | traits_of(task));
}

/// Tells the current thread's client, without its asking, what it may no longer do.
#[inline(always)]
pub fn restrict(thread: Thread, traits: TaskTraits) {
    if thread.0.traits.get().contains(traits) {
        return;
    }
    thread.add_traits(traits);
    if let Some(slot) = thread.process_slot() {
        slot.sandboxed.set(1);
    }
    if traits.contains(TaskTraits::NO_CLOCK)
        && let Some(slot) = maps::slot(thread.0.slot.get())
    {
        slot.set_flags(SlotFlags::NO_CLOCK);
    }
    thread.notify(Urgency::Urgent, |task| LifecycleEvent::Sandboxed { task });
}

#[inline(always)]
fn seccomp_mode(task: KernelTask) -> u32 {
    match config!(offsets.task_seccomp_mode) {
        0 => 0,
        offset => task.0.field(offset),
    }
}
