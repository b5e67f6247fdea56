//! All that is specific to x86_64.

use std::arch::asm;

use super::Arch;

pub struct X86_64;

impl Arch for X86_64 {
    const CYCLE_CLOCKSOURCE: &'static str = "tsc";
    const VDSO_CLOCKSOURCES: &'static [&'static str] =
        &["tsc", "tsc-early", "kvm-clock", "hyperv_clocksource_tsc_page", "xen"];

    #[inline]
    fn interrupted_cycles() -> u64 {
        1000
    }

    #[inline]
    fn page_bytes() -> usize {
        4096
    }

    #[inline(always)]
    fn cycles() -> u64 {
        // SAFETY: the instruction has no effect but its result.
        unsafe { std::arch::x86_64::_rdtsc() }
    }

    #[inline(always)]
    fn stack_pointer() -> u64 {
        let pointer;
        // SAFETY: reads a register.
        unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
        pointer
    }

    #[inline]
    unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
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
}
