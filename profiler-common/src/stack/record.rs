//! What the eBPF programs tell the daemon of stacks and of the code that they lie in.
//!
//! All goes through one ring, so a mapping arrives before any stack in it, and a stack before its
//! costs. Each record begins with a [`Header`], and some have words or bytes after their fields.

use super::StackId;
use super::costs::StackCost;
use crate::id::{Handle, SessionId};

/// The most words that are kept of a scan.
pub const SCANNED_WORDS: usize = 16_384;
/// The most return addresses that are taken from a chain of frame pointers.
pub const LINKED_WORDS: usize = 1024;
pub const INTERPRETER_WORDS: usize = 1024;
/// A longer command line is cut.
pub const COMMAND_LINE_BYTES: usize = 16 << 10;
/// The start of the kernel's `struct pt_regs`.
pub type SavedRegisters = [u64; crate::arch::SAVED_REGISTERS];

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident $(= $kind:literal)? { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
        #[repr(C)]
        pub struct $name { $($fields)* }
        $(impl $name { pub const KIND: u32 = $kind; })?
    )*};
}
pub(crate) use records;

records! {
    Header {
        /// The `KIND` of the record.
        pub kind: u32,
        pub task: Option<Handle>,
        pub session: Option<SessionId>,
        /// In the daemon's PID namespace.
        pub pid: u32,
    }

    /// A process is followed from now on. Every run has these.
    ProcessRecord = 1 {
        pub header: Header,
        /// The process that it is a copy of, or 0 if it was adopted.
        pub parent_pid: u64,
    }

    /// A process runs a new program. Its arguments follow, each ended by a NUL. Every run has these.
    CommandRecord = 2 {
        pub header: Header,
        /// Before any was cut.
        pub bytes: u64,
    }

    /// A process has mapped a file's code. The parts of its path follow, the last one first, each
    /// ended by a NUL.
    MappingRecord = 3 {
        pub header: Header,
        pub inode: u64,
        pub start: u64,
        /// 0 at an exec, which replaces all mappings. `start` is then the program's first code.
        pub bytes: u64,
        pub offset: u64,
        /// At an exec: the first instruction, which is the dynamic loader's if there is one.
        pub entry_point: u64,
        pub vdso: u64,
    }

    /// A thread that existed already has `id` as its stack until it next enters the kernel.
    AdoptionRecord = 4 {
        pub header: Header,
        pub id: StackId,
        pub tid: u64,
        pub thread_pointer: u64,
        pub top: u64,
        pub registers: SavedRegisters,
    }

    /// What an id stands for. Three lists of words follow, in the order of their lengths here.
    StackRecord = 5 {
        pub header: Header,
        pub id: StackId,
        /// The id without the interpreter's frames.
        pub native: StackId,
        /// Where the search through the trie began.
        pub seed: u64,
        /// The thread's first stack pointer.
        pub top: u64,
        /// Bits of [`StackFlags`].
        pub flags: u32,
        /// See [`scanned_words`].
        pub scanned: u32,
        /// The return addresses along the chain of frame pointers, in a Go program.
        pub linked: u32,
        pub interpreted: u32,
        pub registers: SavedRegisters,
    }

    /// An entry that was evicted from a thread's cache.
    CostRecord = 6 {
        pub header: Header,
        /// How many of the thread's evictions began before this one.
        pub number: u64,
        pub cost: StackCost,
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct StackFlags: u32 {
        /// The trie knew the native frames, so they were not scanned.
        const RECOGNISED = 1;
        /// It was sent before, and is met so often that it should be in the trie.
        const FREQUENT = 2;
        /// The scan left something out that another one might not.
        const SHORTENED = 4;
        /// The process was taken for a Go program.
        const GO = 8;
        /// A [`MappingRecord`] of the process was lost.
        const MAPPINGS_LOST = 16;
    }
}

/// A scanned word is stored above so many bits, which hold its index from the latest address.
pub const INDEX_BITS: u32 = 16;
/// In place of an index: this is no word of the stack, but the address of those that follow.
pub const IS_ADDRESS: u64 = (1 << INDEX_BITS) - 1;

/// Each word that a scan kept, after its address.
pub fn scanned_words(stored: impl Iterator<Item = u64>) -> impl Iterator<Item = (u64, u64)> {
    let mut start = 0;
    stored.filter_map(move |stored| match (stored >> INDEX_BITS, stored & IS_ADDRESS) {
        (address, IS_ADDRESS) => {
            start = address;
            None
        }
        (word, index) => Some((start + 8 * index, word)),
    })
}
