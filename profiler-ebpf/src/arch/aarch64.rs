//! All that is specific to aarch64.

use ktau_common::arch::without_signature;
use ktau_common::task::ProbedCall;

use super::{Arch, Offsets};
use crate::config::config;
use crate::memory::{Typed, user};

/// The bits of `preempt_count` that are set in a softirq, a handler or an NMI.
const IN_INTERRUPT: u32 = 0x0fff_0100;
/// How many frame records are searched for a return address.
const LONGEST_CHAIN: u32 = 16;

// Offsets in `struct pt_regs`, which begins with x0 to x30.
const X29: u32 = 232;
const X30: u32 = 240;
const SP: u32 = 248;
/// A system call's result overwrites x0.
const ORIG_X0: u32 = 272;

pub struct Aarch64;

impl Arch for Aarch64 {
    /// `_TIF_32BIT`, in `flags`.
    const COMPAT_STATUS: u32 = 1 << 22;
    /// So are the interrupts between CPUs.
    const TIMER_IS_A_DEVICE: bool = true;
    const USER_ADDRESSES_END: u64 = 1 << 48;
    const REGISTERS: Offsets = Offsets {
        syscall_number: 280,
        arguments: [ORIG_X0, 8, 16, 24, 32, 40],
        compat_arguments: [ORIG_X0, 8],
        instruction_pointer: 256,
        frame_pointer: X29,
        stack_pointer: SP,
        link_register: Some(X30),
        flags: 264,
    };
    /// Those are the shorter `struct user_pt_regs`.
    const SAMPLE_PERIOD: u32 = 272;
    const SAMPLE_ADDRESS: u32 = 280;

    /// The native and the 32-bit calls each have a table.
    #[inline(always)]
    fn table_number(number: u32) -> u32 {
        number
    }

    /// A function may save that anywhere in its frame, where stale copies stay behind, so only a
    /// frame record tells.
    #[inline(always)]
    fn has_lost(registers: Typed, call: ProbedCall) -> bool {
        let ProbedCall { stack_pointer, return_address, outer_frame, .. } = call;
        without_signature(registers.field(X30)) != return_address
            && (registers.field::<u64>(SP) == stack_pointer
                || outer_frame != 0
                    && chain_skips(registers.field(X29), outer_frame, return_address) != 0)
    }

    #[inline(always)]
    fn is_timer_of_call(_timer: u64, task: Typed, _registers: Typed) -> bool {
        Self::preempt_count(task, task) & IN_INTERRUPT == 0
    }

    /// The task has it in its `thread_info`.
    #[inline(always)]
    fn preempt_count(task: Typed, _run_queue: Typed) -> u32 {
        task.field(config!(waits.preempt_count_at) as u32)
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
