//! Does what a linked client asks in its marked system calls. See [`ktau_common::protocol`].
//!
//! Where system calls are traced, `sys_enter` finds the marks. Otherwise [`timer_created`] does.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use ktau_common::id::SlotId;
use ktau_common::message::{LifecycleEvent, RegistrationRequest, StreamEvent};
use ktau_common::protocol::{LEAVE_SPARE, MOVE_TO_OFFERED, Op, spare_owner};
use ktau_common::task::{ExitWork, TaskOptions, TaskState, TaskTraits};

use crate::arch::{Arch, Native, Registers};
use crate::config::{config, sees_syscalls};
use crate::kernel::{self, KernelTask, PF_EXITING};
use crate::maps::{self, SPARE_SLOTS, Urgency};
use crate::memory::Address;
use crate::thread::Thread;
use crate::{counters, probe, slots, vfork, wait};

/// `__TASK_STOPPED`
const TASK_STOPPED: u32 = 4;

/// A futex wait with a timeout makes its timer before it looks at the futex. So this fires once in
/// the client's wait that fails at once, and otherwise only for tasks that are about to sleep.
#[raw_tracepoint]
pub fn timer_created(context: RawTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(thread) = Thread::of(current) else { return 0 };
    let registers = current.registers();
    if registers.is_marked() && Native::is_timer_of_call(context.arg(0), current.0, registers.0) {
        obey(thread, registers, registers.syscall_number());
    }
    0
}

/// False if the call is no request after all, and so is the program's own.
#[inline(never)]
pub fn obey(thread: Thread, registers: Registers, number: u32) -> bool {
    let Some(op) = Op::from_mark(registers.sixth_argument(), number) else { return false };
    let (operand, state) = (registers.fifth_argument(), thread.0.state.get());
    let is_in_order = match op {
        Op::Begin => state != TaskState::AwaitingExec,
        Op::Request | Op::End | Op::ClaimSpare | Op::ArenaLink => state == TaskState::Registering,
        _ => true,
    };
    if !is_in_order {
        return false;
    }
    // Some machines' clock is an uncounted call, and a boundary reads it until nothing has changed.
    if op != Op::Uncounted {
        counters::collect(thread);
    }
    if sees_syscalls() {
        thread.frames().syscall_enter_uncounted(&thread);
    }
    match op {
        Op::Uncounted | Op::Count => {}
        Op::Begin => begin_registering(thread, operand),
        Op::Request => request_slot(thread, operand),
        Op::End => end_registering(thread, operand),
        Op::Dump => {
            thread.notify(Urgency::Urgent, |task| LifecycleEvent::SnapshotRequested { task });
        }
        Op::AnnounceNode => {
            probe::check_calls(thread);
            let (node, controls) = (operand as u32, (operand >> 32) as u32);
            announce(thread, StreamEvent::ClientAtNode { node, controls });
        }
        Op::AnnounceSlowPath => {
            probe::check_calls(thread);
            if operand == 1 {
                announce(thread, StreamEvent::SlowPathBegan);
            } else {
                announce(thread, StreamEvent::SlowPathEnded);
            }
        }
        Op::Refresh => refresh(thread),
        Op::ClaimSpare => claim_spare(thread, operand as u32),
        Op::ArenaLink => wait::tables::link_arena(thread, operand),
        Op::HasDaemonHalted if has_daemon_halted() => echo(thread, operand),
        Op::HasDaemonHalted => {}
    }
    true
}

#[inline(always)]
fn begin_registering(thread: Thread, cookie: u64) {
    if thread.is_counting() {
        thread.0.state.set(TaskState::Registering);
        thread.0.registering_since_ns.set(kernel::now_ns());
        announce(thread, StreamEvent::SlowPathBegan);
    }
    echo(thread, cookie);
}

#[inline(always)]
fn echo(thread: Thread, cookie: u64) {
    if let Some(slot) = thread.process_slot() {
        slot.ack(cookie).set(cookie);
    }
}

/// These programs outlive a killed daemon, by seconds where the kernel is slow to detach them.
#[inline(always)]
fn has_daemon_halted() -> bool {
    maps::control().is_some_and(|control| {
        let daemon = Address(control.daemon_task.get());
        daemon.field::<u32>(config!(offsets.task_state)) & TASK_STOPPED != 0
            || daemon.field::<u32>(config!(offsets.task_flags)) & PF_EXITING != 0
    })
}

#[inline(never)]
fn claim_spare(thread: Thread, number: u32) {
    let Some(process_slot) = thread.0.process_slot.get() else { return };
    let owner = spare_owner(KernelTask::current().pid(), process_slot);
    // SAFETY: the value is an integer, and is copied at once.
    let is_ours = unsafe { SPARE_SLOTS.get(number) }.is_some_and(|&found| found == owner);
    // Of two threads that claim one spare, only one can remove it.
    if is_ours
        && SPARE_SLOTS.remove(number).is_ok()
        && let Some(slot) = maps::slot(SlotId::new(number))
    {
        thread.0.offered.set(SlotId::new(number));
        slot.generation.set(0);
    }
}

#[inline(always)]
fn request_slot(thread: Thread, operand: u64) {
    let descriptor = operand as u32;
    let inode = KernelTask::current().file(descriptor).map_or(0, |file| {
        file.follow(config!(offsets.file_inode)).field(config!(offsets.inode_ino))
    });
    let request = RegistrationRequest { token: (operand >> 32) as u32, descriptor, inode };
    thread.notify(Urgency::Urgent, |task| LifecycleEvent::RegistrationRequested { task, request });
}

#[inline(always)]
fn end_registering(thread: Thread, operand: u64) {
    let (task, now_ns) = (thread.0, kernel::now_ns());
    task.own_ns.add(now_ns.saturating_sub(task.registering_since_ns.get()));
    if operand == MOVE_TO_OFFERED && task.offered.get().is_some() {
        slots::move_to(thread, task.offered.get(), now_ns);
        task.offered.set(None);
    } else if operand == LEAVE_SPARE
        && let Some(slot) = maps::slot(task.slot.get())
    {
        thread.add_traits(TaskTraits::LEFT_SPARE);
        wait::tables::link_arena(thread, 0);
        // A claim shows by making the generation 0, so it must not be that already.
        slot.set_flags(slot.flags.get());
    }
    task.state.set(TaskState::Counting);
    announce(thread, StreamEvent::SlowPathEnded);
}

#[inline(always)]
fn refresh(thread: Thread) {
    if thread.0.at_exit.get() == ExitWork::EndVfork {
        vfork::end(thread);
    } else if let Some(slot) = maps::slot(thread.0.slot.get()) {
        slot.set_flags(slot.flags.get());
    }
}

#[inline(always)]
fn announce(thread: Thread, event: StreamEvent) {
    if thread.has(TaskOptions::ANNOUNCE) {
        thread.stream(kernel::now_ns(), event);
    }
}
