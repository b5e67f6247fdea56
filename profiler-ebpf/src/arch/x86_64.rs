//! All that is specific to x86_64.

use ktau_common::task::ProbedCall;

use super::{Arch, Offsets};
use crate::config::config;
use crate::memory::{Address, Typed, user};

const KERNEL_STACK_BYTES: u64 = 16 << 10;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

pub struct X86_64;

impl Arch for X86_64 {
    /// `TS_COMPAT`, in `status`.
    const COMPAT_STATUS: u32 = 2;
    const TIMER_IS_A_DEVICE: bool = false;
    const USER_ADDRESSES_END: u64 = 1 << 47;
    const REGISTERS: Offsets = Offsets {
        syscall_number: 120,
        // di, si, dx, r10, r8 and r9.
        arguments: [112, 104, 96, 56, 72, 64],
        // bx and cx.
        compat_arguments: [40, 88],
        instruction_pointer: 128,
        frame_pointer: 32,
        stack_pointer: 152,
        link_register: None,
        flags: 144,
    };
    const SAMPLE_PERIOD: u32 = 168;
    const SAMPLE_ADDRESS: u32 = 176;

    /// x32 calls share the native table.
    #[inline(always)]
    fn table_number(number: u32) -> u32 {
        number & !X32_SYSCALL_BIT
    }

    #[inline(always)]
    fn has_lost(_registers: Typed, call: ProbedCall) -> bool {
        let found: u64 = user(call.stack_pointer);
        found != call.return_address && found != 0 && call.return_address != 0
    }

    /// The call's lies on the task's kernel stack, below its saved registers.
    #[inline(always)]
    fn is_timer_of_call(timer: u64, _task: Typed, registers: Typed) -> bool {
        // The verifier lets a pointer be compared with any number, but not reduced by one.
        let top = registers.untyped().0;
        timer < top && top < timer.wrapping_add(KERNEL_STACK_BYTES)
    }

    /// Both it and the run queue are per-CPU variables, so one leads to the other.
    #[inline(always)]
    fn preempt_count(_task: Typed, run_queue: Typed) -> u32 {
        Address(run_queue.untyped().0.wrapping_add(config!(waits.preempt_count_at))).field(0)
    }
}
