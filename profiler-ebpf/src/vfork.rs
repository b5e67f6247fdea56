//! Keeps a child of vfork, which runs in its parent's memory, from recording as its parent.
//!
//! The parent's slot is flagged until the parent's call returns. Where that return is not seen, the
//! client asks whenever it meets the flag: the question ends the vfork only if the parent asks it.

use ktau_common::config::SyscallTraits;
use ktau_common::slot::SlotFlags;
use ktau_common::task::{ExitWork, TaskTraits};

use crate::config::sees_syscalls;
use crate::kernel::KernelTask;
use crate::thread::Thread;
use crate::{maps, syscall_table};

#[inline(always)]
pub fn begin(parent: Thread) {
    parent.0.at_exit.set(ExitWork::EndVfork);
    let may_ask = !sees_syscalls() && !parent.0.traits.get().contains(TaskTraits::SANDBOXED);
    let asking = if may_ask { SlotFlags::NEEDS_REFRESH } else { SlotFlags::empty() };
    change_flags(parent, |flags| flags | SlotFlags::IN_VFORK | asking);
}

#[inline(always)]
pub fn end(parent: Thread) {
    parent.0.at_exit.set(ExitWork::Nothing);
    change_flags(parent, |flags| flags - SlotFlags::IN_VFORK - SlotFlags::NEEDS_REFRESH);
}

/// For a parent that leaves its CPU, and may not have been allowed to ask.
#[inline(always)]
pub fn end_if_returned(parent: Thread, task: KernelTask) {
    if parent.0.at_exit.get() == ExitWork::EndVfork
        && !syscall_table::traits_of_current_call(task).contains(SyscallTraits::FORKS)
    {
        end(parent);
    }
}

/// `child` is coming under a filter that may punish the question.
#[inline(always)]
pub fn forbid_asking(child: KernelTask) {
    if let Some(parent) = Thread::of(child.parent())
        && parent.0.at_exit.get() == ExitWork::EndVfork
    {
        change_flags(parent, |flags| flags - SlotFlags::NEEDS_REFRESH);
    }
}

#[inline(always)]
fn change_flags(thread: Thread, change: impl FnOnce(SlotFlags) -> SlotFlags) {
    if let Some(slot) = maps::slot(thread.0.slot.get()) {
        slot.set_flags(change(slot.flags.get()));
    }
}
