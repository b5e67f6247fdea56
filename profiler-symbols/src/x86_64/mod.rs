//! Everything that is particular to x86_64.

mod body;
mod condition;
mod instruction;
mod planner;

pub use condition::Condition;
pub(crate) use planner::plan;

pub(crate) const MACHINE: u16 = object::elf::EM_X86_64;

/// The instruction that marks a static probe.
pub(crate) const NOP: [u8; 1] = [0x90];

/// The unwind rule while only the return address is on the stack.
pub(crate) const FRAME_AT_ENTRY: (gimli::Register, i64) = (gimli::X86_64::RSP, 8);

/// Where dynamic loaders look last.
pub(crate) const LIBRARY_DIRECTORIES: [&str; 7] = [
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/local/lib",
    "/usr/lib",
];
