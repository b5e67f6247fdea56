//! The kernel's half of the talk with a linked client. See [`ktau_common::protocol`].

use ktau_common::config::SYSCALLS;
use ktau_common::key::Key;
use ktau_common::message::{Streamed, What};
use ktau_common::protocol::{MARK_MASK, Op};
use ktau_common::slot::{Slot, flag};
use ktau_common::task::{option, silence, task_trait};

use crate::arch::Registers;
use crate::kernel::{self, KernelTask};
use crate::maps::{self, config, notice, notify};
use crate::thread::Thread;
use crate::{counters, life, probe};

const SECCOMP_MODE_STRICT: u32 = 1;

/// Does what a marked system call asks. False if it is not one after all.
#[inline(never)]
pub fn obey(thread: Thread, registers: Registers, number: u32) -> bool {
    let (mark, operand) = (registers.sixth_argument() & !MARK_MASK, registers.fifth_argument());
    let is = |op: Op| mark == op.mark(number) & !MARK_MASK;
    let (task, current) = (thread.0, KernelTask::current());
    let in_own_work = task.silence.get() == silence::OWN_WORK;
    // Some machines' clock is such a call, and a boundary reads it until nothing has changed.
    if !is(Op::Uncounted) {
        counters::collect(thread);
    }
    if is(Op::Uncounted) || is(Op::Count) {
        thread.frames().syscall_enter_uncounted(&thread);
    } else if is(Op::Dump) {
        thread.frames().syscall_enter_uncounted(&thread);
        notify(&notice(What::Dump, task, 0, [0; 3]), true);
    } else if is(Op::Stand) || is(Op::Detour) {
        thread.frames().syscall_enter_uncounted(&thread);
        probe::check_calls(thread);
        announce(thread, if is(Op::Stand) { Streamed::STAND } else { Streamed::OWN_WORK }, operand);
    } else if is(Op::Begin) && (in_own_work || thread.is_counting()) {
        thread.frames().syscall_enter_uncounted(&thread);
        if !in_own_work {
            task.silence.set(silence::OWN_WORK);
            task.silent_since_ns.set(kernel::now_ns());
            announce(thread, Streamed::OWN_WORK, 1);
        }
        if let Some(home) = home_of(thread, current) {
            home.ack(operand).set(operand);
        }
    } else if is(Op::Request) && in_own_work {
        let descriptor = operand as u32;
        let inode = current.file(descriptor).map_or(0, |file| {
            file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_ino))
        });
        notify(&notice(What::Request, task, 0, [operand >> 32, descriptor.into(), inode]), true);
    } else if is(Op::End) && in_own_work {
        let now_ns = kernel::now_ns();
        task.own_ns.add(now_ns.saturating_sub(task.silent_since_ns.get()));
        if operand == 1 && task.offered.get() != 0 {
            life::move_to(thread, task.offered.get(), now_ns);
            task.offered.set(0);
        }
        thread.frames().syscall_enter_uncounted(&thread);
        task.silence.set(silence::NONE);
        announce(thread, Streamed::OWN_WORK, 0);
    } else {
        return false;
    }
    true
}

#[inline(always)]
fn announce(thread: Thread, key: Key, value: u64) {
    if thread.has(option::ANNOUNCE) {
        thread.stream(key, kernel::now_ns(), [value, 0, 0]);
    }
}

/// A thread born while its process first enrolled may not know the slot yet; its leader does.
#[inline(always)]
fn home_of(thread: Thread, current: KernelTask) -> Option<&'static Slot> {
    match thread.0.home.get() {
        0 => maps::slot(Thread::of(current.leader())?.0.home.get()),
        home => maps::slot(home),
    }
}

#[inline(always)]
pub fn lend_memory(thread: Thread, lent: bool) {
    if let Some(slot) = maps::slot(thread.0.slot.get()) {
        let others = slot.flags.get() & !flag::LENT;
        slot.set_flags(if lent { others | flag::LENT } else { others });
    }
}

#[inline(always)]
fn seccomp_mode(task: KernelTask) -> u32 {
    match config!(offsets.task_seccomp_mode) {
        0 => 0,
        offset => task.0.field(offset),
    }
}

#[inline(always)]
pub fn has_filter(task: KernelTask) -> bool {
    seccomp_mode(task) != 0
}

/// The kernel keeps a bit for each system call that a task's filters allow whatever its arguments.
#[inline(never)]
pub fn sandbox_traits(task: KernelTask) -> u32 {
    match seccomp_mode(task) {
        0 => return 0,
        SECCOMP_MODE_STRICT => return task_trait::SANDBOXED | task_trait::NO_CLOCK,
        _ if config!(offsets.filter_allowed) == 0 => return task_trait::SANDBOXED,
        _ => {}
    }
    let filter = task.0.untyped().follow(config!(offsets.task_seccomp_filter));
    let allowed: [u64; SYSCALLS / 64] = filter.field(config!(offsets.filter_allowed));
    let missing = (0..allowed.len())
        .fold(0, |bits, word| bits | config!(client_syscalls[word]) & !allowed[word]);
    if missing == 0 { 0 } else { task_trait::SANDBOXED }
}

/// Tells the client, without its asking, what it may no longer do.
#[inline(always)]
pub fn check_sandbox(thread: Thread, current: KernelTask, forbade_clock: bool) {
    let traits = if forbade_clock { task_trait::NO_CLOCK } else { sandbox_traits(current) };
    if traits & !thread.0.traits.get() == 0 {
        return;
    }
    thread.0.traits.set(thread.0.traits.get() | traits);
    if let Some(home) = home_of(thread, current) {
        home.sandboxed.set(1);
    }
    if traits & task_trait::NO_CLOCK != 0
        && let Some(slot) = maps::slot(thread.0.slot.get())
    {
        slot.set_flags(flag::NO_CLOCK);
    }
    notify(&notice(What::Sandboxed, thread.0, 0, [0; 3]), true);
}
