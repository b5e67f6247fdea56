//! All that is specific to x86_64.

use std::arch::asm;

pub const CYCLE_CLOCKSOURCE: &str = "tsc";
/// The clock sources that `clock_gettime` can read without a system call.
pub const VDSO_CLOCKSOURCES: [&str; 5] =
    ["tsc", "tsc-early", "kvm-clock", "hyperv_clocksource_tsc_page", "xen"];

/// Two readings of the counter that are further apart than this had an interrupt between them.
#[inline]
pub fn interrupted_cycles() -> u64 {
    1000
}

#[inline]
pub fn page_bytes() -> usize {
    4096
}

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
