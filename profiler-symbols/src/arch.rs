//! Facts about the machine that ktau is built for, whose files alone it reads.

use object::elf;

pub(crate) struct Machine {
    pub number: u16,
    /// For a message.
    pub name: &'static str,
    /// The instruction that marks a static probe.
    pub nop: &'static [u8],
    /// The unwind rule while a function has put nothing on the stack.
    pub frame_at_entry: (gimli::Register, i64),
    pub vendor: gimli::Vendor,
    /// The relocations that fill a slot of the global offset table with a symbol's address.
    pub slot_relocations: [u32; 2],
    /// Where Debian's dynamic loader looks before the places that all have.
    pub library_directories: [&'static str; 2],
}

pub(crate) const MACHINE: Machine = if cfg!(target_arch = "aarch64") { AARCH64 } else { X86_64 };

const X86_64: Machine = Machine {
    number: elf::EM_X86_64,
    name: "64-bit x86",
    nop: &[0x90],
    frame_at_entry: (gimli::X86_64::RSP, 8),
    vendor: gimli::Vendor::Default,
    slot_relocations: [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT],
    library_directories: ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu"],
};

const AARCH64: Machine = Machine {
    number: elf::EM_AARCH64,
    name: "64-bit Arm",
    nop: &[0x1f, 0x20, 0x03, 0xd5],
    frame_at_entry: (gimli::AArch64::SP, 0),
    vendor: gimli::Vendor::AArch64,
    slot_relocations: [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT],
    library_directories: ["/lib/aarch64-linux-gnu", "/usr/lib/aarch64-linux-gnu"],
};
