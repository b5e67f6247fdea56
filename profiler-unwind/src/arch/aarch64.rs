//! All that is specific to aarch64.

use gimli::{DW_OP_breg31, DW_OP_deref, Register, Vendor};
use ktau_common::arch::without_signature;
use ktau_common::stack::record::SavedRegisters;
use ktau_symbols::ElfFile;

use super::Arch;
use crate::rule::{Cfa, Rule, Saved, WORD};

/// `mov x8, 139; svc 0`: the system call `rt_sigreturn`.
const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// The offset of `uc_mcontext.regs` in `struct rt_sigframe`. They are in DWARF's order.
const SIGNAL_REGISTERS: u16 = 312;

pub(crate) struct Aarch64;

impl Arch for Aarch64 {
    const FRAME_POINTER: Register = gimli::AArch64::X29;
    const STACK_POINTER: Register = gimli::AArch64::SP;
    const INSTRUCTION_POINTER: Register = gimli::AArch64::PC;
    const RETURN_ADDRESS: Register = gimli::AArch64::X30;
    const HAS_LINK_REGISTER: bool = true;
    const REGISTERS: usize = 33;
    /// It has the instruction that tells of a signed return address.
    const VENDOR: Vendor = Vendor::AArch64;
    const SHORTEST_INSTRUCTION: u8 = 4;
    const START_UP_BYTES: u64 = 0x48;

    fn register(saved: &SavedRegisters, number: usize) -> u64 {
        let is_link = number == usize::from(Self::RETURN_ADDRESS.0);
        if is_link { without_signature(saved[number]) } else { saved[number] }
    }

    fn is_in_call(saved: &SavedRegisters) -> bool {
        const SYSCALL_NUMBER: usize = 35;
        // An exec clears the registers, but keeps the number.
        saved[SYSCALL_NUMBER] as i32 >= 0 && saved[usize::from(Self::RETURN_ADDRESS.0)] != 0
    }

    /// The return address is the first of them.
    fn rule_of_size(bytes: u32) -> Rule {
        let link =
            if bytes == 0 { Saved::In(Self::RETURN_ADDRESS) } else { Saved::At(-i64::from(bytes)) };
        Rule::new(
            Cfa::Register(Self::STACK_POINTER, bytes.into()),
            vec![(Self::RETURN_ADDRESS, link)],
        )
    }

    /// They push a frame record.
    fn rule_of_initialiser() -> Rule {
        let saved =
            vec![(Self::RETURN_ADDRESS, Saved::At(-8)), (Self::FRAME_POINTER, Saved::At(-16))];
        Rule::new(Cfa::Register(Self::STACK_POINTER, 16), saved)
    }

    fn go_return_address(bytes: u32) -> Option<u64> {
        (bytes != 0).then_some(0)
    }

    /// The vDSO's tables leave it out.
    fn rule_of_signal_return(file: &ElfFile, address: u64) -> Option<Rule> {
        let is_start = |start: u64| {
            let mut code = [0; SIGNAL_RETURN.len()];
            let read =
                file.file_offset(start).map(|offset| rustix::io::pread(file, &mut code, offset));
            read.is_some() && code == SIGNAL_RETURN
        };
        let instruction = address & !3;
        [address.wrapping_add(1), instruction, instruction.wrapping_sub(4)]
            .into_iter()
            .find(|&start| is_start(start))?;
        let place = |Register(number)| {
            // Two bytes of LEB128.
            let offset = SIGNAL_REGISTERS + number * WORD as u16;
            vec![DW_OP_breg31.0, offset as u8 | 0x80, (offset >> 7) as u8]
        };
        let cfa =
            Cfa::Expression([place(Self::STACK_POINTER), vec![DW_OP_deref.0]].concat().into());
        let registers =
            (0..Self::REGISTERS as u16).map(Register).filter(|&it| it != Self::STACK_POINTER);
        let saved =
            registers.map(|register| (register, Saved::AtExpression(place(register).into())));
        Some(Rule { is_signal_frame: true, ..Rule::new(cfa, saved.collect()) })
    }

    fn possible_jumps(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
        code.as_chunks().0.iter().zip((0..).step_by(4)).filter_map(move |(&bytes, offset)| {
            let word = u32::from_le_bytes(bytes);
            let distance = ((word << 6) as i32 >> 4).into();
            (word >> 26 == 0b101)
                .then(|| address.wrapping_add(offset).wrapping_add_signed(distance))
        })
    }
}
