//! Memory that comes from no allocator.

use std::ffi::c_void;
use std::ops::Range;

use rustix::mm::{self, MapFlags, ProtFlags};

pub const PAGE: usize = 4096;
/// How far a 32-bit displacement reaches.
const REACH: usize = 1 << 31;
/// Below this a stray null pointer must still fault.
const LOWEST_ADDRESS: usize = 1 << 20;

/// Zeroed, writable pages, which are unmapped when this is dropped.
pub struct Pages(Range<usize>);

impl Pages {
    pub fn new(len: usize) -> Option<Self> {
        Self::map(0, len, MapFlags::empty())
    }

    /// Within reach of all of `code`.
    pub fn near(code: &Range<usize>, len: usize) -> Option<Self> {
        let len = len.next_multiple_of(PAGE);
        let reaches = |start: usize| (start + len).max(code.end) - start.min(code.start) < REACH;
        if let Some(pages) = Self::new(len).filter(|pages| reaches(pages.0.start)) {
            return Some(pages);
        }
        let step = len.max(1 << 20);
        let steps = || (0..REACH).step_by(step);
        let below = steps().map_while(|gap| (code.start & !(PAGE - 1)).checked_sub(len + gap));
        // A program's heap grows upwards from its end, so the last resort is as far up as can be.
        let above = steps().rev().map(|gap| (code.end + gap).next_multiple_of(PAGE));
        let mut starts =
            below.chain(above).filter(|&start| start >= LOWEST_ADDRESS && reaches(start));
        starts.find_map(|start| {
            Self::map(start, len, MapFlags::FIXED_NOREPLACE).filter(|pages| pages.0.start == start)
        })
    }

    fn map(start: usize, len: usize, flags: MapFlags) -> Option<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, flags | MapFlags::PRIVATE);
        // SAFETY: no mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(start as *mut c_void, len, access, flags) }.ok()?;
        Some(Self(start as usize..start as usize + len))
    }

    pub fn addresses(&self) -> &Range<usize> {
        &self.0
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is this value's. Callers write only before they change its protection.
        unsafe { std::slice::from_raw_parts_mut(self.0.start as *mut u8, self.0.len()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's.
        let _ = unsafe { mm::munmap(self.0.start as *mut c_void, self.0.len()) };
    }
}
