//! Memory to work in: a program's own stack has 512 bytes.
//!
//! Loops keep all their state here. The verifier does not track the values in a map, so it checks
//! the body of a loop once, however often it runs.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_probe_read_user};
use aya_ebpf::macros::btf_map;
use ktau_common::shared::{Shared, opaque};
use ktau_common::stack::python::{PythonCodeRecord, PythonWalk};
use ktau_common::stack::record::{
    INTERPRETER_WORDS, LINKED_WORDS, MappingRecord, SCANNED_WORDS, StackRecord,
};
use ktau_common::stack::trie::Search;
use ktau_common::stack::{BUFFERS_PER_CPU, Extent, LARGE_FRAMES};

use crate::memory::Address;

/// A scan stops at the end of the page in which it has reached its limit.
const WORDS: usize = SCANNED_WORDS + 1024 + LINKED_WORDS + INTERPRETER_WORDS;
pub const PATH_BYTES: usize = 4096;
pub const NAME_BYTES: usize = 256;

#[repr(C)]
pub struct Buffer {
    /// Its place in the map.
    #[cfg(feature = "baseline")]
    number: u64,
    /// The scan's state is kept in it too: the hash so far, and the page that it is at.
    pub search: Search,
    pub is_found: u64,
    pub scan: Scan,
    pub path: PathWalk,
    pub mapping: MappingMessage,
    pub stack: StackMessage,
    pub python: PythonWalk,
    pub python_code: PythonCodeRecord,
}

#[repr(C)]
pub struct Scan {
    /// What is left to read.
    pub next: u64,
    pub end: u64,
    pub pages: u64,
    pub max_pages: u64,
    /// Not 0 on a stack whose end is unknown, and is taken to be the first unreadable page.
    pub ends_at_hole: u64,
    /// What is read after that.
    pub resumes: Extent,
    /// Words in here are kept, except for those in `heap`.
    pub pointers: Extent,
    pub heap: Extent,
    pub skipped: [Extent; LARGE_FRAMES],
}

#[repr(C)]
pub struct PathWalk {
    pub mount: Address,
    pub dentry: Address,
    pub root_mount: Address,
    pub root_dentry: Address,
    pub bytes: u64,
}

#[repr(C)]
pub struct MappingMessage {
    pub record: MappingRecord,
    pub path: [u8; PATH_BYTES + NAME_BYTES],
}

impl MappingMessage {
    /// For another record that a path follows. It must consist of integers.
    #[inline(always)]
    pub fn record_as<T: Copy>(&mut self) -> &mut T {
        const { assert!(size_of::<T>() == size_of::<MappingRecord>() && align_of::<T>() <= 8) };
        // SAFETY: the size and the alignment fit, and any bytes are valid for both.
        unsafe { &mut *(&raw mut self.record).cast() }
    }
}

#[repr(C)]
pub struct StackMessage {
    pub record: StackRecord,
    pub words: Words,
}

/// The lists that follow a [`StackRecord`].
#[repr(C)]
pub struct Words {
    all: [u64; WORDS],
    pub count: u64,
}

impl Words {
    /// Room for `N` more words. They count once they are added to `count`.
    #[inline(always)]
    pub fn room<const N: usize>(&mut self) -> Option<&mut [u64; N]> {
        let count = opaque(self.count as usize);
        if count > WORDS - N {
            return None;
        }
        // SAFETY: that many words lie within the array.
        Some(unsafe { &mut *self.all.as_mut_ptr().add(count).cast() })
    }

    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        if let Some([room]) = self.room() {
            *room = word;
            self.count += 1;
        }
    }
}

#[repr(C)]
struct Claimable {
    claims: Shared<u64>,
    buffer: Buffer,
}

#[btf_map]
static STACK_BUFFERS: Array<Claimable, 1> = Array::new();

/// Runs `work` in a buffer of this CPU, unless interrupted or preempted programs hold them all.
#[inline(always)]
pub fn with_buffer<T: Copy>(work: impl FnOnce(&mut Buffer) -> T) -> Option<T> {
    // SAFETY: the helper takes nothing and cannot fail.
    let first = unsafe { bpf_get_smp_processor_id() } * BUFFERS_PER_CPU;
    let claim = |index| {
        // SAFETY: the pointer is to a value of the map. Where the old value may be stale, programs
        // are not preempted, and one that interrupts has given the buffer back by now.
        let it = STACK_BUFFERS
            .get_ptr_mut(index)
            .filter(|&it| unsafe { (*it).claims.fetch_add(1) } == 0)?;
        #[cfg(feature = "baseline")]
        // SAFETY: it has just been claimed.
        unsafe {
            (*it).buffer.number = index.into()
        };
        Some(it)
    };
    let claimed = claim(first).or_else(|| claim(first + 1))?;
    // SAFETY: nobody else uses the buffer until its claims are back at 0.
    unsafe {
        let result = opaque(work(&mut (*claimed).buffer));
        (*claimed).claims.set(0);
        Some(result)
    }
}

#[cfg(feature = "baseline")]
impl crate::repeat::Numbered for &mut Buffer {
    #[inline(always)]
    fn to_number(&mut self) -> u32 {
        // The compiler must see the pointer escape, or it takes the loop to leave the buffer as it was.
        opaque(core::ptr::from_mut(*self));
        self.number as u32
    }

    #[inline(always)]
    fn from_number(number: u32) -> Option<Self> {
        // SAFETY: the caller of the loop has claimed this buffer, and leaves it to the body.
        STACK_BUFFERS.get_ptr_mut(number).map(|it| unsafe { &mut (*it).buffer })
    }
}

/// Fills the start of `words` from the current thread's memory. False, and zeros, if a page of that
/// is not there: a program cannot take a page fault.
#[inline(always)]
pub fn read_user<const N: usize>(words: &mut [u64; N], address: u64, bytes: u32) -> bool {
    let bytes = opaque(bytes as usize);
    bytes <= 8 * N
        // SAFETY: there is room for that many bytes, and the helper checks the source.
        && unsafe { bpf_probe_read_user(words.as_mut_ptr().cast(), bytes as u32, address as _) } == 0
}
