//! Where CPython keeps what a walk needs, and how its strings are read.

use crate::shared::{Shared, opaque};

/// In place of the offset of a field that a version does not have.
pub const ABSENT: u16 = u16::MAX;
/// The fields that are read of any object lie within this many words.
pub(super) const OBJECT_WORDS: usize = 32;

/// A process's memory.
pub trait Memory {
    /// Fills the start of `words`. False if they are too few, or the memory cannot be read.
    fn read<const N: usize>(&self, words: &mut [u64; N], address: u64, bytes: u32) -> bool;
}

/// Byte offsets, named `structure_field`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct PythonLayout {
    pub runtime_interpreters: u16,
    pub interpreter_next: u16,
    pub interpreter_threads: u16,
    pub thread_next: u16,
    /// Holds `pthread_self()`, which is the thread pointer.
    pub thread_id: u16,
    /// Points to the innermost frame or, where there is a `cframe_frame`, to a `_PyCFrame`.
    pub thread_frame: u16,
    pub cframe_frame: u16,
    pub frame_previous: u16,
    pub frame_code: u16,
    /// Since 3.11, one call of `_PyEval_EvalFrameDefault` runs many frames. In 3.11 the outermost
    /// of them has this flag.
    pub frame_is_entry: u16,
    /// Later they follow a frame that has no code, and whose owner is the interpreter itself.
    pub frame_owner: u16,
    /// The qualified name, where the version has one.
    pub code_name: u16,
    pub code_file: u16,
    pub code_line: u16,
    /// A number that no other code object has.
    pub code_version: u16,
    /// The hash follows it.
    pub string_length: u16,
    pub string_state: u16,
    /// The first of the state's three bits of width. The flags `compact` and `ascii` follow.
    pub string_kind_bit: u16,
    /// The characters of a string that is ASCII, and those of any other.
    pub string_ascii: u16,
    pub string_wide: u16,
}

/// The interpreter of a process, as the daemon has found it.
#[derive(Default)]
#[repr(C)]
pub struct PythonProcess {
    /// The process that the rest is about, or 0.
    pub pid: Shared<u64>,
    /// The address of `_PyRuntime`.
    pub runtime: Shared<u64>,
    /// Part of every key. With a new one, all names are sent again.
    pub salt: Shared<u64>,
    pub layout: Shared<PythonLayout>,
}

/// Describes the characters that were copied from a string.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct Text {
    /// That of the string object.
    pub address: u64,
    pub bytes: u32,
    /// 1, 2 or 4 bytes for each character. 0 if the string could not be read.
    pub width: u16,
    pub is_cut: u16,
}

/// The start of an object.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Fields([u64; OBJECT_WORDS]);

impl Fields {
    /// Reads up to the field at `last`.
    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, object: u64, last: u16) -> bool {
        memory.read(&mut self.0, object, u32::from(last & !7) + 8)
    }

    #[inline(always)]
    pub fn get(&self, offset: u16) -> u64 {
        field(&self.0, offset.into())
    }
}

/// The field at a byte offset, in the low bits of the result. `N` is a power of two.
#[inline(always)]
pub(super) fn field<const N: usize>(words: &[u64; N], offset: u64) -> u64 {
    words[opaque(offset as usize / 8) % N] >> (offset % 8 * 8)
}

impl PythonLayout {
    /// Copies the characters of the string at `address`, or the last ones that fit.
    pub fn read_text<const N: usize>(
        &self,
        memory: &impl Memory,
        address: u64,
        words: &mut [u64; N],
    ) -> Text {
        let mut text = Text::default();
        self.read_text_with(&mut Fields::default(), memory, address, words, &mut text);
        text
    }

    #[inline(always)]
    pub(super) fn read_text_with<const N: usize>(
        &self,
        string: &mut Fields,
        memory: &impl Memory,
        address: u64,
        words: &mut [u64; N],
        text: &mut Text,
    ) {
        const COMPACT: u64 = 1 << 3;
        const ASCII: u64 = 1 << 4;
        *text = Text { address, ..Text::default() };
        if !string.read(memory, address, self.string_state) {
            return;
        }
        let state = string.get(self.string_state) >> (self.string_kind_bit % 32);
        let width = state & 7;
        let all = string.get(self.string_length).wrapping_mul(width);
        let kept = all.min(8 * N as u64);
        let start = if state & ASCII != 0 { self.string_ascii } else { self.string_wide };
        let first_kept = address.wrapping_add(start.into()).wrapping_add(all - kept);
        if state & COMPACT != 0 && memory.read(words, first_kept, kept as u32) {
            (text.bytes, text.width, text.is_cut) =
                (kept as u32, width as u16, (kept < all).into());
        }
    }
}
