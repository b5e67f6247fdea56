//! All that is specific to x86_64.

use gimli::{Register, Vendor};
use ktau_common::stack::record::SavedRegisters;
use ktau_symbols::ElfFile;

use super::Arch;
use crate::rule::{Cfa, Rule, Saved, WORD};

pub(crate) struct X86_64;

impl Arch for X86_64 {
    const FRAME_POINTER: Register = gimli::X86_64::RBP;
    const STACK_POINTER: Register = gimli::X86_64::RSP;
    const INSTRUCTION_POINTER: Register = gimli::X86_64::RA;
    const RETURN_ADDRESS: Register = gimli::X86_64::RA;
    const HAS_LINK_REGISTER: bool = false;
    const REGISTERS: usize = 17;
    const VENDOR: Vendor = Vendor::Default;
    const SHORTEST_INSTRUCTION: u8 = 1;
    const START_UP_BYTES: u64 = 0x48;

    fn register(saved: &SavedRegisters, number: usize) -> u64 {
        const PLACES: [usize; X86_64::REGISTERS] =
            [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
        saved[PLACES[number]]
    }

    fn is_in_call(saved: &SavedRegisters) -> bool {
        const SYSCALL_NUMBER: usize = 15;
        const RESULT: usize = 10;
        // -ENOSYS.
        const NO_RESULT_YET: i64 = -38;
        saved[SYSCALL_NUMBER] as i64 >= 0 && saved[RESULT] as i64 == NO_RESULT_YET
    }

    /// The return address is not among them.
    fn rule_of_size(bytes: u32) -> Rule {
        let cfa = Cfa::Register(Self::STACK_POINTER, i64::from(bytes) + WORD as i64);
        Rule::new(cfa, vec![(Self::RETURN_ADDRESS, Saved::At(-(WORD as i64)))])
    }

    /// They align the stack by one word.
    fn rule_of_initialiser() -> Rule {
        Self::rule_of_size(WORD as u32)
    }

    fn go_return_address(bytes: u32) -> Option<u64> {
        Some(bytes.into())
    }

    /// The C library's tables describe it.
    fn rule_of_signal_return(_file: &ElfFile, _address: u64) -> Option<Rule> {
        None
    }

    /// Nothing is decoded, so bytes of other instructions add targets that are none.
    fn possible_jumps(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
        code.array_windows().zip(6..).filter_map(
            move |(bytes, end): (&[u8; 6], u64)| match *bytes {
                [0x0f, 0x80..=0x8f, distance @ ..] | [_, 0xe9, distance @ ..] => Some(
                    address
                        .wrapping_add(end)
                        .wrapping_add_signed(i32::from_le_bytes(distance).into()),
                ),
                _ => None,
            },
        )
    }
}
