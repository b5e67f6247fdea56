//! All that is specific to aarch64.

use std::arch::asm;

use super::Arch;

pub struct Aarch64;

impl Arch for Aarch64 {
    const CYCLE_CLOCKSOURCE: &'static str = "arch_sys_counter";
    const VDSO_CLOCKSOURCES: &'static [&'static str] = &["arch_sys_counter"];

    #[inline]
    fn interrupted_cycles() -> u64 {
        let per_second: u64;
        // SAFETY: reads a register that Linux lets programs read.
        unsafe { asm!("mrs {}, cntfrq_el0", out(reg) per_second, options(nomem, nostack)) };
        // Half a microsecond. The counter runs at anything from 1 MHz to 1 GHz.
        per_second / 2_000_000 + 1
    }

    #[inline]
    fn page_bytes() -> usize {
        // SAFETY: it only reads what the kernel has passed to the program, which has this entry.
        unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
    }

    #[inline(always)]
    fn cycles() -> u64 {
        let cycles;
        // SAFETY: as above. Without the barrier the counter could be read long before its turn.
        unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) cycles, options(nostack)) };
        cycles
    }

    #[inline(always)]
    fn stack_pointer() -> u64 {
        let pointer;
        // SAFETY: reads a register.
        unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
        pointer
    }

    #[inline]
    unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
        let result;
        // SAFETY: the caller vouches for the arguments. The last register is cleared so that no later
        // call of the program's inherits a mark.
        unsafe {
            asm!(
                "svc 0",
                "mov x5, xzr",
                in("x8") number,
                inlateout("x0") arguments[0] => result,
                in("x1") arguments[1],
                in("x2") arguments[2],
                in("x3") arguments[3],
                in("x4") arguments[4],
                inlateout("x5") arguments[5] => _,
                options(nostack),
            );
        }
        result
    }
}
