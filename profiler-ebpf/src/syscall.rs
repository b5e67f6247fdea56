//! System calls.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::accounting::ANY_NUMBER;
use ktau_common::config::{SYSCALLS, syscall_trait};
use ktau_common::key::{Class, Key, Kind};
use ktau_common::message::What;
use ktau_common::protocol::{MARK, MARK_MASK};
use ktau_common::shared::checked;
use ktau_common::task::option;

use crate::arch::{self, Registers};
use crate::kernel::{KernelTask, Typed};
use crate::maps::{self, CONFIG, config};
use crate::thread::Thread;
use crate::{adopt, client, life, network, probe};

/// Bits of `Task::at_exit`.
pub mod at_exit {
    pub const CLASSIFY: u32 = 1;
    pub const CHECK_SANDBOX: u32 = 2;
    pub const FORBID_CLOCK: u32 = 4;
    pub const RECLAIM_MEMORY: u32 = 8;
    pub const ANNOUNCE_CODE: u32 = 16;
}

const PROT_EXEC: u64 = 4;
const PR_SET_TSC: u32 = 26;
const PR_TSC_SIGSEGV: u32 = 2;

#[btf_tracepoint(function = "sys_enter")]
pub fn sys_enter(context: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(thread) = Thread::of(current) else {
        if config!(has_cgroup) != 0 {
            adopt::if_in_cgroup(current);
        }
        return 0;
    };
    let registers = Registers(Typed(context.arg(0)));
    let mut number = context.arg::<u64>(1) as u32;
    if registers.sixth_argument() & MARK_MASK == MARK && client::obey(thread, registers, number) {
        return 0;
    }
    if !thread.is_counting() {
        return 0;
    }
    if thread.0.slot.get() == 0 {
        life::give_slot(thread.0);
    }

    probe::check_calls(thread);

    let compat = arch::in_compat_syscall(current);
    let mut key = key_of(number, compat);
    let traits = traits_of(number, compat);
    if traits & syscall_trait::PROBE_TRAP != 0 {
        thread.frames().syscall_enter_uncounted(&thread);
        return 0;
    } else if traits & syscall_trait::SIGNAL_RETURN != 0 {
        (key, number) = (thread.frames().signal_return(), ANY_NUMBER);
    } else if traits != 0 {
        key = key.with_class(class_of(current, registers, traits, compat));
        plan_exit(thread, registers, traits, compat);
    }
    thread.frames().syscall_enter(&thread, key, number);
    0
}

#[btf_tracepoint(function = "sys_exit")]
pub fn sys_exit(context: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(thread) = Thread::counting(current) else { return 0 };
    if thread.0.at_exit.get() != 0 {
        settle(thread, current, context.arg(1));
    }
    let number = Registers(Typed(context.arg(0))).syscall_number();
    thread
        .frames()
        .syscall_exit(&thread, number, || key_of(number, arch::in_compat_syscall(current)));
    0
}

/// The key of the system call that another task is asleep in.
#[inline(always)]
pub fn key_of_sleeper(task: KernelTask) -> Key {
    let registers = task.registers();
    let number = registers.syscall_number();
    if number == ANY_NUMBER {
        return Key::NONE;
    }
    let compat = arch::in_compat_syscall(task);
    key_of(number, compat).with_class(class_of(task, registers, traits_of(number, compat), compat))
}

#[inline(always)]
fn key_of(number: u32, compat: bool) -> Key {
    Key::new(if compat { Kind::CompatSyscall } else { Kind::Syscall }, arch::table_number(number))
}

#[inline(always)]
fn traits_of(number: u32, compat: bool) -> u16 {
    let number = arch::table_number(number) as usize;
    let index = if compat { number + SYSCALLS } else { number };
    match checked(&CONFIG.syscall_traits, index) {
        Some(traits) if number < SYSCALLS => maps::configured(traits),
        _ => 0,
    }
}

#[inline(always)]
fn class_of(task: KernelTask, registers: Registers, traits: u16, compat: bool) -> Class {
    let mut class = Class::Plain;
    if traits & syscall_trait::FIRST_FD != 0 {
        class = network::class_of_descriptor(task, registers.first_argument(compat) as u32);
    }
    if class == Class::Plain && traits & syscall_trait::THIRD_FD != 0 {
        class = network::class_of_descriptor(task, registers.third_argument() as u32);
    }
    if class == Class::Plain && traits & syscall_trait::SOCKET != 0 {
        class = Class::Socket;
    }
    class
}

#[inline(always)]
fn plan_exit(thread: Thread, registers: Registers, traits: u16, compat: bool) {
    if traits & syscall_trait::MAKES_SOCKET != 0 {
        thread.0.at_exit.set(at_exit::CLASSIFY);
    } else if traits & syscall_trait::MAPS != 0 {
        let is_file = registers.fifth_argument() as i32 >= 0;
        if thread.has(option::PROMPT) && is_file && registers.third_argument() & PROT_EXEC != 0 {
            thread.0.at_exit.set(at_exit::ANNOUNCE_CODE);
        }
    } else if traits & syscall_trait::SANDBOXES != 0 {
        let forbids_clock = traits & syscall_trait::PRCTL != 0
            && registers.first_argument(compat) as u32 == PR_SET_TSC
            && registers.second_argument(compat) as u32 == PR_TSC_SIGSEGV;
        let work = if forbids_clock { at_exit::FORBID_CLOCK } else { at_exit::CHECK_SANDBOX };
        thread.0.at_exit.set(work);
    }
}

#[inline(never)]
fn settle(thread: Thread, current: KernelTask, result: i64) {
    let work = thread.0.at_exit.get();
    thread.0.at_exit.set(0);
    if work == at_exit::RECLAIM_MEMORY {
        client::lend_memory(thread, false);
    } else if work == at_exit::ANNOUNCE_CODE {
        maps::notify(&maps::notice(What::MappedCode, thread.0, 0, [0; 3]), true);
    } else if work == at_exit::CLASSIFY && result >= 0 {
        thread.frames().classify_syscall(network::class_of_descriptor(current, result as u32));
    } else if result >= 0 {
        client::check_sandbox(thread, current, work == at_exit::FORBID_CLOCK);
    }
}
