//! All that is specific to x86_64.

use ktau_common::task::ProbedCall;

use super::registers::Registers;
use crate::config::config;
use crate::memory::{Address, Typed, user};

/// Set in `thread_info.status` during a 32-bit system call.
pub const COMPAT_STATUS: u32 = 2;
const KERNEL_STACK_BYTES: u64 = 16 << 10;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

/// The timer has a vector, with tracepoints of its own.
pub const TIMER_IS_A_DEVICE: bool = false;
/// A program gets higher addresses only by asking for them.
pub const USER_ADDRESSES_END: u64 = 1 << 47;
/// The offset of the period in a perf event's context, which begins with the registers.
pub const SAMPLE_PERIOD: u32 = 168;
pub const SAMPLE_INSTRUCTION_POINTER: u32 = IP;
/// That of the address that has faulted.
pub const SAMPLE_ADDRESS: u32 = 176;

// Offsets in `struct pt_regs`, which are part of the kernel's ABI.
const BP: u32 = 32;
const BX: u32 = 40;
const R9: u32 = 64;
const R8: u32 = 72;
const CX: u32 = 88;
const DX: u32 = 96;
const SI: u32 = 104;
const DI: u32 = 112;
const ORIG_AX: u32 = 120;
const IP: u32 = 128;
const FLAGS: u32 = 144;
const SP: u32 = 152;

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
    pub fn instruction_pointer(self) -> u64 {
        self.0.field(IP)
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> u64 {
        self.0.field(BP)
    }

    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.0.field(SP)
    }

    #[inline(always)]
    pub fn flags(self) -> u64 {
        self.0.field(FLAGS)
    }

    /// There is none.
    #[inline(always)]
    pub fn link_register(self) -> Option<u64> {
        None
    }

    /// At the entry of a function.
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        user(self.stack_pointer())
    }

    /// Whether the current thread no longer has the call's return address.
    #[inline(always)]
    pub fn has_lost(self, call: ProbedCall) -> bool {
        let found: u64 = user(call.stack_pointer);
        found != call.return_address && found != 0 && call.return_address != 0
    }
}

/// x32 calls share the native table.
#[inline(always)]
pub fn table_number(number: u32) -> u32 {
    number & !X32_SYSCALL_BIT
}

/// Whether the task's system call has made a timer, and not an interrupt during it. The call's lies
/// on the task's kernel stack, below its saved registers.
#[inline(always)]
pub fn is_timer_of_call(timer: u64, _task: Typed, registers: Registers) -> bool {
    // The verifier lets a pointer be compared with any number, but not reduced by one.
    let top = registers.0.untyped().0;
    timer < top && top < timer.wrapping_add(KERNEL_STACK_BYTES)
}

/// Of the current task. Both it and the run queue are per-CPU variables, so one leads to the other.
#[inline(always)]
pub fn preempt_count(_task: Typed, run_queue: Typed) -> u32 {
    Address(run_queue.untyped().0.wrapping_add(config!(waits.preempt_count_at))).field(0)
}
