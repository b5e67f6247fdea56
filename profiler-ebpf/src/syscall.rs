//! System calls: their accounting, and a line for each job that other modules hang on them.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::accounting::ANY_NUMBER;
use ktau_common::config::SyscallTraits;
use ktau_common::task::ExitWork;

use crate::arch::Registers;
use crate::kernel::KernelTask;
use crate::memory::Typed;
use crate::syscall_table::{class_of, key_of, traits_of};
use crate::thread::Thread;
use crate::{adopt, control, exit_work, probe, slots, stack, wait};

#[btf_tracepoint(function = "sys_enter")]
pub fn sys_enter(context: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(thread) = Thread::of(current) else {
        adopt::if_in_cgroup(current);
        return 0;
    };
    let (registers, number) = (Registers(Typed(context.arg(0))), context.arg::<u64>(1) as u32);
    let is_request = registers.is_marked() && control::obey(thread, registers, number);
    if !is_request && thread.is_counting() {
        slots::give_if_missing(thread);
        probe::check_calls(thread);
        stack::enter(thread.0);
        enter(thread, current, registers, number);
    }
    0
}

#[btf_tracepoint(function = "sys_exit")]
pub fn sys_exit(context: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(thread) = Thread::counting(current) else { return 0 };
    if thread.0.at_exit.get() != ExitWork::Nothing {
        exit_work::perform(thread, current, context.arg(1));
    }
    let number = Registers(Typed(context.arg(0))).syscall_number();
    let key = || key_of(number, current.in_compat_syscall());
    if let Some(span) = thread.frames().syscall_exit(&thread, number, key) {
        wait::syscall::ended(thread, span, context.arg(1));
    }
    0
}

#[inline(always)]
fn enter(thread: Thread, current: KernelTask, registers: Registers, mut number: u32) {
    let compat = current.in_compat_syscall();
    let (mut key, traits) = (key_of(number, compat), traits_of(number, compat));
    if traits.contains(SyscallTraits::PROBE_TRAP) {
        return thread.frames().syscall_enter_uncounted(&thread);
    } else if traits.contains(SyscallTraits::SIGNAL_RETURN) {
        (key, number) = (thread.frames().signal_return(), ANY_NUMBER);
    } else if !traits.is_empty() {
        key = key.with_class(class_of(current, registers, traits, compat));
        exit_work::plan(thread, registers, traits, compat);
    }
    thread.frames().syscall_enter(&thread, key, number);
}
