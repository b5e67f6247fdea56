//! The cycle counter, the size of a page, and system calls without libc.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use ktau_common::protocol::Op;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;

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
