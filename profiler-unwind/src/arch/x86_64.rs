//! All that is specific to x86_64.

use gimli::{Register, Vendor, X86_64};
use ktau_common::stack::record::SavedRegisters;
use ktau_symbols::ElfFile;

use crate::rule::{Cfa, Rule, Saved, WORD};

pub(crate) const FRAME_POINTER: Register = X86_64::RBP;
pub(crate) const STACK_POINTER: Register = X86_64::RSP;
/// In a caller's frame, this holds the return address.
pub(crate) const INSTRUCTION_POINTER: Register = X86_64::RA;
/// Where unwind tables put the return address.
pub(crate) const RETURN_ADDRESS: Register = X86_64::RA;
/// A call leaves its return address on the stack.
pub(crate) const HAS_LINK_REGISTER: bool = false;
pub(crate) const REGISTERS: usize = 17;
pub(crate) const VENDOR: Vendor = Vendor::Default;
/// The length of `ret`. Instructions lie at multiples of it.
pub(crate) const SHORTEST_INSTRUCTION: u8 = 1;
/// How far from a program's entry point its start-up code makes its last call.
pub(crate) const START_UP_BYTES: u64 = 0x48;

/// The registers by their numbers in DWARF, and whether the thread is in a system call.
pub(crate) fn from_pt_regs(saved: &SavedRegisters) -> ([u64; REGISTERS], bool) {
    const PLACES: [usize; REGISTERS] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
    const SYSCALL_NUMBER: usize = 15;
    const RESULT: usize = 10;
    // -ENOSYS.
    const NO_RESULT_YET: i64 = -38;
    let is_in_call = saved[SYSCALL_NUMBER] as i64 >= 0 && saved[RESULT] as i64 == NO_RESULT_YET;
    (PLACES.map(|place| saved[place]), is_in_call)
}

/// For a function that has `bytes` on the stack, as Go counts them: beside its return address.
pub(crate) fn rule_of_size(bytes: u32) -> Rule {
    let cfa = Cfa::Register(STACK_POINTER, i64::from(bytes) + WORD as i64);
    Rule::new(cfa, vec![(RETURN_ADDRESS, Saved::At(-(WORD as i64)))])
}

/// For `_init` and `_fini`, which align the stack by one word.
pub(crate) fn rule_of_initialiser() -> Rule {
    rule_of_size(WORD as u32)
}

/// How far from the stack pointer a Go function with a frame of `bytes` has its return address.
pub(crate) fn go_return_address(bytes: u32) -> Option<u64> {
    Some(bytes.into())
}

/// The C library's tables describe the code that ends a signal's handler.
pub(crate) fn rule_of_signal_return(_file: &ElfFile, _address: u64) -> Option<Rule> {
    None
}

/// Where the long jumps in `code`, which lies at `address`, lead. Nothing is decoded, so bytes of
/// other instructions add targets that are none.
pub(crate) fn possible_jumps(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    code.array_windows().zip(6..).filter_map(move |(bytes, end): (&[u8; 6], u64)| match *bytes {
        [0x0f, 0x80..=0x8f, distance @ ..] | [_, 0xe9, distance @ ..] => {
            Some(address.wrapping_add(end).wrapping_add_signed(i32::from_le_bytes(distance).into()))
        }
        _ => None,
    })
}
