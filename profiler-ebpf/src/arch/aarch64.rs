//! All that is specific to aarch64.

use ktau_common::arch::without_signature;
use ktau_common::task::ProbedCall;

use super::registers::Registers;
use crate::config::config;
use crate::memory::{Typed, user};

/// `_TIF_32BIT`, in `thread_info.flags`.
pub const COMPAT_STATUS: u32 = 1 << 22;
/// The bits of `preempt_count` that are set in a softirq, a handler or an NMI.
const IN_INTERRUPT: u32 = 0x0fff_0100;
/// How many frame records are searched for a return address.
const LONGEST_CHAIN: u32 = 16;

/// The timer and the interrupts between CPUs have handlers like any device's.
pub const TIMER_IS_A_DEVICE: bool = true;
/// A program gets higher addresses only by asking for them.
pub const USER_ADDRESSES_END: u64 = 1 << 48;
pub const SAMPLE_INSTRUCTION_POINTER: u32 = PC;
/// The offset of the period in a perf event's context, which begins with `struct user_pt_regs`.
pub const SAMPLE_PERIOD: u32 = 272;
/// That of the address that has faulted.
pub const SAMPLE_ADDRESS: u32 = 280;

// Offsets in `struct pt_regs`, which begins with x0 to x30.
const SP: u32 = 248;
const PC: u32 = 256;
const PSTATE: u32 = 264;
const ORIG_X0: u32 = 272;
const SYSCALLNO: u32 = 280;

impl Registers {
    #[inline(always)]
    fn x(self, number: u32) -> u64 {
        self.0.field(8 * number)
    }

    /// All ones outside a system call.
    #[inline(always)]
    pub fn syscall_number(self) -> u32 {
        self.0.field(SYSCALLNO)
    }

    /// The result overwrites x0.
    #[inline(always)]
    pub fn first_argument(self, _compat: bool) -> u64 {
        self.0.field(ORIG_X0)
    }

    #[inline(always)]
    pub fn second_argument(self, _compat: bool) -> u64 {
        self.x(1)
    }

    #[inline(always)]
    pub fn third_argument(self) -> u64 {
        self.x(2)
    }

    #[inline(always)]
    pub fn fifth_argument(self) -> u64 {
        self.x(4)
    }

    #[inline(always)]
    pub fn sixth_argument(self) -> u64 {
        self.x(5)
    }

    #[inline(always)]
    pub fn instruction_pointer(self) -> u64 {
        self.0.field(PC)
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> u64 {
        self.x(29)
    }

    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.0.field(SP)
    }

    #[inline(always)]
    pub fn flags(self) -> u64 {
        self.0.field(PSTATE)
    }

    /// A function that calls no other has its return address only here.
    #[inline(always)]
    pub fn link_register(self) -> Option<u64> {
        Some(self.return_address())
    }

    /// At the entry of a function.
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        without_signature(self.x(30))
    }

    /// Whether the current thread no longer has the call's return address. A function may save that
    /// anywhere in its frame, where stale copies stay behind, so only a frame record tells.
    #[inline(always)]
    pub fn has_lost(self, call: ProbedCall) -> bool {
        let ProbedCall { stack_pointer, return_address, outer_frame, .. } = call;
        self.return_address() != return_address
            && (self.stack_pointer() == stack_pointer
                || outer_frame != 0
                    && chain_skips(self.frame_pointer(), outer_frame, return_address) != 0)
    }
}

/// A global function, for its loop. Not 0 if the chain of frame records from `link` comes to
/// `outer_frame` without passing `return_address`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn chain_skips(mut link: u64, outer_frame: u32, return_address: u64) -> u32 {
    for _ in 0..LONGEST_CHAIN {
        if link as u32 == outer_frame {
            return 1;
        }
        let [next, saved]: [u64; 2] = user(link);
        if next == 0 || without_signature(saved) == return_address {
            break;
        }
        link = next;
    }
    0
}

/// The native and the 32-bit calls each have a table.
#[inline(always)]
pub fn table_number(number: u32) -> u32 {
    number
}

/// Whether the task's system call has made a timer, and not an interrupt during it.
#[inline(always)]
pub fn is_timer_of_call(_timer: u64, task: Typed, _registers: Registers) -> bool {
    preempt_count(task, task) & IN_INTERRUPT == 0
}

/// Of the current task, which has it in its `thread_info`.
#[inline(always)]
pub fn preempt_count(task: Typed, _run_queue: Typed) -> u32 {
    task.field(config!(waits.preempt_count_at) as u32)
}
