//! All that is specific to aarch64.

use gimli::{AArch64, DW_OP_breg31, DW_OP_deref, Register, Vendor};
use ktau_common::arch::without_signature;
use ktau_common::stack::record::SavedRegisters;
use ktau_symbols::ElfFile;

use crate::rule::{Cfa, Rule, Saved, WORD};

pub(crate) const FRAME_POINTER: Register = AArch64::X29;
pub(crate) const STACK_POINTER: Register = AArch64::SP;
/// In a caller's frame, this holds the return address.
pub(crate) const INSTRUCTION_POINTER: Register = AArch64::PC;
/// Where unwind tables put the return address.
pub(crate) const RETURN_ADDRESS: Register = AArch64::X30;
/// A call leaves its return address in that register, and tables say nothing until it is saved.
pub(crate) const HAS_LINK_REGISTER: bool = true;
pub(crate) const REGISTERS: usize = 33;
/// It has the instruction that tells of a signed return address.
pub(crate) const VENDOR: Vendor = Vendor::AArch64;
/// The length of `ret`. Instructions lie at multiples of it.
pub(crate) const SHORTEST_INSTRUCTION: u8 = 4;
/// How far from a program's entry point its start-up code makes its last call.
pub(crate) const START_UP_BYTES: u64 = 0x48;

/// `mov x8, 139; svc 0`: the system call `rt_sigreturn`.
const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// The offset of `uc_mcontext.regs` in `struct rt_sigframe`. They are in DWARF's order.
const SIGNAL_REGISTERS: u16 = 312;

/// The registers by their numbers in DWARF, and whether the thread is in a system call.
pub(crate) fn from_pt_regs(saved: &SavedRegisters) -> ([u64; REGISTERS], bool) {
    const SYSCALL_NUMBER: usize = 35;
    let mut registers: [u64; REGISTERS] = std::array::from_fn(|number| saved[number]);
    let link = &mut registers[usize::from(RETURN_ADDRESS.0)];
    *link = without_signature(*link);
    // An exec clears the registers, but keeps the number.
    let is_in_call = saved[SYSCALL_NUMBER] as i32 >= 0 && *link != 0;
    (registers, is_in_call)
}

/// For a function that has `bytes` on the stack, as Go lays them out: its return address first.
pub(crate) fn rule_of_size(bytes: u32) -> Rule {
    let link = if bytes == 0 { Saved::In(RETURN_ADDRESS) } else { Saved::At(-i64::from(bytes)) };
    Rule::new(Cfa::Register(STACK_POINTER, bytes.into()), vec![(RETURN_ADDRESS, link)])
}

/// For `_init` and `_fini`, which push a frame record.
pub(crate) fn rule_of_initialiser() -> Rule {
    let saved = vec![(RETURN_ADDRESS, Saved::At(-8)), (FRAME_POINTER, Saved::At(-16))];
    Rule::new(Cfa::Register(STACK_POINTER, 16), saved)
}

/// How far from the stack pointer a Go function with a frame of `bytes` has its return address.
/// `None` if that is in the link register.
pub(crate) fn go_return_address(bytes: u32) -> Option<u64> {
    (bytes != 0).then_some(0)
}

/// For the code that ends a signal's handler, which the vDSO's tables leave out. `address` lies in
/// it, or just before it as a return address less one does.
pub(crate) fn rule_of_signal_return(file: &ElfFile, address: u64) -> Option<Rule> {
    let is_start = |start: u64| {
        let mut code = [0; SIGNAL_RETURN.len()];
        let read = file.file_offset(start).map(|offset| rustix::io::pread(file, &mut code, offset));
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
    let cfa = Cfa::Expression([place(STACK_POINTER), vec![DW_OP_deref.0]].concat().into());
    let registers = (0..REGISTERS as u16).map(Register).filter(|&it| it != STACK_POINTER);
    let saved = registers.map(|register| (register, Saved::AtExpression(place(register).into())));
    Some(Rule { is_signal_frame: true, ..Rule::new(cfa, saved.collect()) })
}

/// Where the unconditional branches in `code`, which lies at `address`, lead.
pub(crate) fn possible_jumps(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    code.as_chunks().0.iter().zip((0..).step_by(4)).filter_map(move |(&bytes, offset)| {
        let word = u32::from_le_bytes(bytes);
        let distance = ((word << 6) as i32 >> 4).into();
        (word >> 26 == 0b101).then(|| address.wrapping_add(offset).wrapping_add_signed(distance))
    })
}
