//! What differs between the machines.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use gimli::{Register, Vendor};
use ktau_common::stack::record::SavedRegisters;
use ktau_symbols::ElfFile;

#[cfg(target_arch = "aarch64")]
pub(crate) use self::aarch64::Aarch64 as Native;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::X86_64 as Native;
use crate::rule::Rule;

/// [`Native`] is the machine that this is built for.
pub(crate) trait Arch {
    const FRAME_POINTER: Register;
    const STACK_POINTER: Register;
    /// In a caller's frame, this holds the return address.
    const INSTRUCTION_POINTER: Register;
    /// Where unwind tables put the return address.
    const RETURN_ADDRESS: Register;
    /// Whether a call leaves its return address in that register, of which tables say nothing until
    /// it is saved, rather than on the stack.
    const HAS_LINK_REGISTER: bool;
    const REGISTERS: usize;
    const VENDOR: Vendor;
    /// The length of `ret`. Instructions lie at multiples of it.
    const SHORTEST_INSTRUCTION: u8;
    /// How far from a program's entry point its start-up code makes its last call.
    const START_UP_BYTES: u64;

    /// By its number in DWARF, which is below [`Arch::REGISTERS`].
    fn register(saved: &SavedRegisters, number: usize) -> u64;

    /// Whether the thread is in a system call.
    fn is_in_call(saved: &SavedRegisters) -> bool;

    /// For a function that has `bytes` on the stack, as Go counts them.
    fn rule_of_size(bytes: u32) -> Rule;

    /// For `_init` and `_fini`.
    fn rule_of_initialiser() -> Rule;

    /// For the code that ends a signal's handler, if no table has it. `address` lies in it, or just
    /// before it as a return address less one does.
    fn rule_of_signal_return(file: &ElfFile, address: u64) -> Option<Rule>;

    /// How far from the stack pointer a Go function with a frame of `bytes` has its return address.
    /// `None` if that is in the link register.
    fn go_return_address(bytes: u32) -> Option<u64>;

    /// Where the long jumps in `code`, which lies at `address`, may lead.
    fn possible_jumps(code: &[u8], address: u64) -> impl Iterator<Item = u64>;
}
