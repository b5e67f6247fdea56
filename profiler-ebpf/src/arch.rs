//! All that is specific to x86_64.

use crate::kernel::{KernelTask, Typed};
use crate::maps::config;

/// Set in `thread_info.status` during a 32-bit system call.
const TS_COMPAT: u32 = 2;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

// Offsets in `struct pt_regs`, which are part of the kernel's ABI.
const BX: u32 = 40;
const R9: u32 = 64;
const R8: u32 = 72;
const CX: u32 = 88;
const DX: u32 = 96;
const SI: u32 = 104;
const DI: u32 = 112;
const ORIG_AX: u32 = 120;
const FLAGS: u32 = 144;
const SP: u32 = 152;

/// A thread's user-mode registers.
#[derive(Clone, Copy)]
pub struct Registers(pub Typed);

impl Registers {
    /// All ones outside a system call.
    #[inline(always)]
    pub fn syscall_number(self) -> u32 {
        self.0.field::<u64>(ORIG_AX) as u32
    }

    #[inline(always)]
    pub fn first_argument(self, compat: bool) -> u64 {
        let (narrow, native) = (self.0.field(BX), self.0.field(DI));
        if compat { narrow } else { native }
    }

    #[inline(always)]
    pub fn second_argument(self, compat: bool) -> u64 {
        let (narrow, native) = (self.0.field(CX), self.0.field(SI));
        if compat { narrow } else { native }
    }

    #[inline(always)]
    pub fn third_argument(self) -> u64 {
        self.0.field(DX)
    }

    #[inline(always)]
    pub fn fifth_argument(self) -> u64 {
        self.0.field(R8)
    }

    #[inline(always)]
    pub fn sixth_argument(self) -> u64 {
        self.0.field(R9)
    }

    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.0.field(SP)
    }

    #[inline(always)]
    pub fn flags(self) -> u64 {
        self.0.field(FLAGS)
    }
}

#[inline(always)]
pub fn in_compat_syscall(task: KernelTask) -> bool {
    task.0.field::<u32>(config!(offsets.task_status)) & TS_COMPAT != 0
}

#[inline(always)]
pub fn is_user_address(address: u64) -> bool {
    address as i64 >= 0
}

/// x32 calls share the native table.
#[inline(always)]
pub fn table_number(number: u32) -> u32 {
    number & !X32_SYSCALL_BIT
}
