//! All that is specific to x86_64.

use std::arch::asm;

use ktau_common::protocol::Op;

pub const CYCLE_CLOCKSOURCE: &str = "tsc";
/// The clock sources that `clock_gettime` can read without a system call.
pub const VDSO_CLOCKSOURCES: [&str; 5] =
    ["tsc", "tsc-early", "kvm-clock", "hyperv_clocksource_tsc_page", "xen"];

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: the instruction has no effect but its result.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// A system call that leaves `errno` alone and is no cancellation point. A failure is minus the
/// error number.
///
/// # Safety
///
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the arguments. The last register is cleared so that no later
    // call of the program's inherits a mark.
    unsafe {
        asm!(
            "syscall",
            "xor r9d, r9d",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            inlateout("r9") arguments[5] => _,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// A [`syscall`] that also asks `op` of ktaud's eBPF programs.
///
/// # Safety
///
/// As for [`syscall`].
#[inline]
pub unsafe fn marked_syscall(
    number: libc::c_long,
    [a, b, c, d]: [usize; 4],
    op: Op,
    operand: u64,
) -> isize {
    // SAFETY: the call takes four arguments at most, so the kernel ignores the others.
    unsafe { syscall(number, [a, b, c, d, operand as usize, op.mark(number as u32) as usize]) }
}

pub fn uncounted_monotonic_time() -> libc::timespec {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let arguments = [libc::CLOCK_MONOTONIC as usize, &raw mut time as usize, 0, 0];
    // SAFETY: the pointer is to a local.
    unsafe { marked_syscall(libc::SYS_clock_gettime, arguments, Op::Uncounted, 0) };
    time
}
