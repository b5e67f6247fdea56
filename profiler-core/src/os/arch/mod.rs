//! The cycle counter, the size of a page, and system calls without libc.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use ktau_common::protocol::Op;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::Aarch64 as Native;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::X86_64 as Native;

/// What differs between the machines. [`Native`] is the one that this is built for.
pub trait Arch {
    /// The kernel's name for the clock source that [`Arch::cycles`] reads.
    const CYCLE_CLOCKSOURCE: &'static str;
    /// The clock sources that `clock_gettime` can read without a system call.
    const VDSO_CLOCKSOURCES: &'static [&'static str];

    fn cycles() -> u64;

    /// Two readings of the counter that are further apart than this had an interrupt between them.
    fn interrupted_cycles() -> u64;

    fn page_bytes() -> usize;

    fn stack_pointer() -> u64;

    /// A system call that leaves `errno` alone and is no cancellation point. A failure is minus the
    /// error number.
    ///
    /// # Safety
    ///
    /// The arguments must be valid for the call.
    unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize;

    /// An [`Arch::syscall`] that also asks `op` of ktaud's eBPF programs.
    ///
    /// # Safety
    ///
    /// As for [`Arch::syscall`].
    #[inline]
    unsafe fn marked_syscall(
        number: libc::c_long,
        [a, b, c, d]: [usize; 4],
        op: Op,
        operand: u64,
    ) -> isize {
        // SAFETY: the call takes four arguments at most, so the kernel ignores the others.
        unsafe {
            Self::syscall(number, [a, b, c, d, operand as usize, op.mark(number as u32) as usize])
        }
    }

    fn uncounted_monotonic_time() -> libc::timespec {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let arguments = [libc::CLOCK_MONOTONIC as usize, &raw mut time as usize, 0, 0];
        // SAFETY: the pointer is to a local.
        unsafe { Self::marked_syscall(libc::SYS_clock_gettime, arguments, Op::Uncounted, 0) };
        time
    }
}
