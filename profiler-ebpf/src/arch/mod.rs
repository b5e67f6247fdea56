//! What differs between the machines.

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
mod registers;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

use ktau_common::task::ProbedCall;

#[cfg(bpf_target_arch = "aarch64")]
pub use self::aarch64::Aarch64 as Native;
pub use self::registers::Registers;
#[cfg(bpf_target_arch = "x86_64")]
pub use self::x86_64::X86_64 as Native;
use crate::memory::Typed;

/// The smallest that a page can be.
pub const PAGE_BYTES: u64 = 4096;

/// Where `struct pt_regs` has each register. They are part of the kernel's ABI.
pub struct Offsets {
    pub syscall_number: u32,
    /// Of a system call.
    pub arguments: [u32; 6],
    /// The first two of a 32-bit one.
    pub compat_arguments: [u32; 2],
    pub instruction_pointer: u32,
    pub frame_pointer: u32,
    pub stack_pointer: u32,
    pub link_register: Option<u32>,
    pub flags: u32,
}

/// [`Native`] is the machine of the kernel that this is built for.
pub trait Arch {
    /// The bit of `thread_info` that is set during a 32-bit system call.
    const COMPAT_STATUS: u32;
    /// Whether the timer has a handler like any device's, rather than tracepoints of its own.
    const TIMER_IS_A_DEVICE: bool;
    /// A program gets higher addresses only by asking for them.
    const USER_ADDRESSES_END: u64;
    const REGISTERS: Offsets;
    /// The offset of the period in a perf event's context, which begins with the registers.
    const SAMPLE_PERIOD: u32;
    /// That of the address that has faulted.
    const SAMPLE_ADDRESS: u32;

    /// Where the call of this number stands in its table.
    fn table_number(number: u32) -> u32;

    /// Whether the current thread no longer has the call's return address.
    fn has_lost(registers: Typed, call: ProbedCall) -> bool;

    /// Whether the task's system call has made a timer, and not an interrupt during it.
    fn is_timer_of_call(timer: u64, task: Typed, registers: Typed) -> bool;

    /// Of the current task.
    fn preempt_count(task: Typed, run_queue: Typed) -> u32;
}
