//! Turns a system call's number and arguments into its key and its traits.

use ktau_common::accounting::ANY_NUMBER;
use ktau_common::config::{SYSCALLS, SyscallTraits};
use ktau_common::key::{Class, Key, Kind};
use ktau_common::shared::checked;

use crate::arch::{Arch, Native, Registers};
use crate::config::{CONFIG, configured};
use crate::kernel::KernelTask;
use crate::network;

#[inline(always)]
pub fn key_of(number: u32, compat: bool) -> Key {
    Key::new(if compat { Kind::CompatSyscall } else { Kind::Syscall }, Native::table_number(number))
}

#[inline(always)]
pub fn traits_of(number: u32, compat: bool) -> SyscallTraits {
    let number = Native::table_number(number) as usize;
    let index = if compat { number + SYSCALLS } else { number };
    match checked(&CONFIG.syscall_traits, index) {
        Some(traits) if number < SYSCALLS => configured(traits),
        _ => SyscallTraits::empty(),
    }
}

#[inline(always)]
pub fn class_of(
    task: KernelTask,
    registers: Registers,
    traits: SyscallTraits,
    compat: bool,
) -> Class {
    let mut class = Class::Plain;
    if traits.contains(SyscallTraits::FIRST_FD) {
        class = network::class_of_descriptor(task, registers.first_argument(compat) as u32);
    }
    if class == Class::Plain && traits.contains(SyscallTraits::THIRD_FD) {
        class = network::class_of_descriptor(task, registers.third_argument() as u32);
    }
    if class == Class::Plain && traits.contains(SyscallTraits::SOCKET) {
        class = Class::Socket;
    }
    class
}

/// Of the call that a task is in, by its saved registers, and without a class. It is
/// [`Key::NONE`] outside one.
#[inline(always)]
pub fn key_of_current_call(task: KernelTask) -> Key {
    match task.registers().syscall_number() {
        ANY_NUMBER => Key::NONE,
        _ if task.is_kernel_worker() => Key::NONE,
        number => key_of(number, task.in_compat_syscall()),
    }
}

#[inline(always)]
pub fn traits_of_current_call(task: KernelTask) -> SyscallTraits {
    traits_of(task.registers().syscall_number(), task.in_compat_syscall())
}

#[inline(always)]
pub fn class_of_current_call(task: KernelTask) -> Class {
    class_of(task, task.registers(), traits_of_current_call(task), task.in_compat_syscall())
}
