//! The registers with which unwinding begins.

use ktau_common::stack::record::SavedRegisters;

use crate::arch::{Arch, Native};

/// A thread's registers, by their numbers in DWARF.
#[derive(Clone, Copy, Debug)]
pub struct Registers(pub(crate) [u64; Native::REGISTERS]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; Native::REGISTERS])
    }
}

impl Registers {
    /// From the kernel's `struct pt_regs`.
    pub fn from_pt_regs(saved: &SavedRegisters) -> Self {
        let mut registers = std::array::from_fn(|number| Native::register(saved, number));
        let is_in_call = Native::is_in_call(saved);
        // In a system call it points past the instruction, which may be its function's last.
        let pointer = &mut registers[usize::from(Native::INSTRUCTION_POINTER.0)];
        *pointer = pointer.wrapping_sub(is_in_call.into());
        Self(registers)
    }

    /// An address within the current instruction.
    pub fn instruction_pointer(&self) -> u64 {
        self.0[usize::from(Native::INSTRUCTION_POINTER.0)]
    }

    /// The lowest address of the stack that is in use.
    pub fn stack_pointer(&self) -> u64 {
        self.0[usize::from(Native::STACK_POINTER.0)]
    }

    /// Meaningful only in code that keeps one.
    pub fn frame_pointer(&self) -> u64 {
        self.0[usize::from(Native::FRAME_POINTER.0)]
    }

    /// Meaningful only on a machine that has one.
    pub(crate) fn link_register(&self) -> u64 {
        self.0[usize::from(Native::RETURN_ADDRESS.0)]
    }
}
