//! Hands out records, and finds them again. Nothing here makes a system call but [`Backing::grow`].

use std::sync::atomic::{Ordering, compiler_fence};

use ktau_common::slot::CELLS;

use super::layout::{Entry, Head, Header, MAGIC, Offset, Plain, Tag, TallyRecord};

/// The most that one thread's records can take.
pub const LIMIT_BYTES: usize = 512 << 20;
/// A good size to start with.
pub const INITIAL_BYTES: usize = 256 << 10;

const PAGE: usize = 4096;
/// One boundary can meet every cell for the first time. This much is kept touched, so that doing
/// so causes no page fault that the program would be charged for.
const HEADROOM: usize = CELLS * size_of::<TallyRecord>();
/// The end of a full arena is kept for the tallies of the overflow row and of ktau's own work.
const RESERVE: usize = 2 * HEADROOM;

/// Memory that starts as zeros and can grow, moving if it must.
///
/// # Safety
///
/// `bytes` must be valid for reading and writing, aligned to 8, and change only in `grow`.
pub unsafe trait Backing {
    fn bytes(&self) -> *mut [u8];
    /// Tries to grow to `len`, keeping the contents.
    fn grow(&mut self, len: usize);
}

/// Ordinary memory, for an engine that runs in a collector.
pub struct Heap(*mut [u64]);

impl Default for Heap {
    fn default() -> Self {
        Self(Box::into_raw(vec![0; 2 * RESERVE / 8].into_boxed_slice()))
    }
}

// SAFETY: the pointer owns a boxed slice of words, which only `grow` replaces.
unsafe impl Backing for Heap {
    fn bytes(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.0.cast(), self.0.len() * 8)
    }

    fn grow(&mut self, len: usize) {
        // SAFETY: the pointer came from `Box::into_raw`, and is replaced below.
        let mut words = unsafe { Box::from_raw(self.0) }.into_vec();
        words.resize(len / 8, 0);
        self.0 = Box::into_raw(words.into_boxed_slice());
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

// SAFETY: it owns its memory.
unsafe impl Send for Heap {}

/// How hard to try for room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    /// On a slow path, where the arena may grow.
    Growing,
    InPlace,
    FromReserve,
}

pub(super) struct Arena<B> {
    base: *mut u8,
    len: usize,
    touched: usize,
    pub backing: B,
}

// SAFETY: `base` points into `backing`.
unsafe impl<B: Send> Send for Arena<B> {}

impl<B: Backing> Arena<B> {
    pub fn new(backing: B) -> Option<Self> {
        let bytes = backing.bytes();
        let mut arena = Self { base: bytes.cast(), len: bytes.len(), touched: 0, backing };
        if arena.len < 2 * RESERVE {
            return None;
        }
        *arena.header() =
            Header { magic: MAGIC, used: size_of::<Header>() as u32, ..Header::default() };
        Some(arena)
    }

    /// The record at `offset`, which the engine has from [`Arena::push`] for this type.
    #[inline(always)]
    pub fn at<T: Plain>(&mut self, offset: Offset) -> &mut T {
        debug_assert!(offset as usize + size_of::<T>() <= self.len);
        // SAFETY: offsets come from `push`, which checked the bounds and aligned them to 8.
        unsafe { &mut *self.base.add(offset as usize).cast() }
    }

    #[inline(always)]
    pub fn get<T: Plain>(&self, offset: Offset) -> &T {
        debug_assert!(offset as usize + size_of::<T>() <= self.len);
        // SAFETY: as in `at`.
        unsafe { &*self.base.add(offset as usize).cast() }
    }

    #[inline(always)]
    pub fn pointer(&self, offset: Offset) -> *const u8 {
        self.base.wrapping_add(offset as usize)
    }

    /// The `len` items at `offset`, or none if they do not lie in the arena.
    pub fn slice<T: Plain>(&self, offset: usize, len: usize) -> &[T] {
        if offset + len * size_of::<T>() > self.len {
            return &[];
        }
        // SAFETY: the bounds are checked, and callers' offsets are aligned for `T`.
        unsafe { std::slice::from_raw_parts(self.base.add(offset).cast(), len) }
    }

    pub fn slice_mut<T: Plain>(&mut self, offset: usize, len: usize) -> &mut [T] {
        let len = self.slice::<T>(offset, len).len();
        // SAFETY: as in `slice`.
        unsafe { std::slice::from_raw_parts_mut(self.base.add(offset.min(self.len)).cast(), len) }
    }

    #[inline(always)]
    pub fn header(&mut self) -> &mut Header {
        self.at(0)
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        self.get::<Header>(0).used as usize
    }

    /// Appends `record`, whose head this fills in, then `tail` and zeros up to `tail_len` bytes.
    pub fn push<T: Plain>(
        &mut self,
        claim: Claim,
        (tag, owner): (Tag, Offset),
        record: T,
        (tail, tail_len): (&[&[u8]], usize),
    ) -> Option<Offset> {
        let size = (size_of::<T>() + tail_len).next_multiple_of(8);
        let offset = self.used();
        let reserve = if claim == Claim::FromReserve { 0 } else { RESERVE };
        if claim == Claim::Growing {
            self.grow_to(offset + size + RESERVE + HEADROOM);
        }
        if size > Head::MAX_SIZE || offset + size + reserve > self.len {
            return None;
        }
        *self.at(offset as Offset) = record;
        *self.at(offset as Offset) = Head::new(tag, size, owner);
        let mut end = offset + size_of::<T>();
        for part in tail {
            self.slice_mut(end, part.len()).copy_from_slice(part);
            end += part.len();
        }
        self.slice_mut::<u8>(end, offset + size - end).fill(0);
        compiler_fence(Ordering::Release);
        self.header().used = (offset + size) as u32;
        compiler_fence(Ordering::Release);
        Some(offset as Offset)
    }

    /// Grows if need be, so that records of `size` bytes in all can be pushed.
    pub fn make_room(&mut self, size: usize) -> Option<()> {
        let end = self.used() + size + RESERVE;
        self.grow_to(end + HEADROOM);
        (end <= self.len).then_some(())
    }

    /// Searches the tree whose root link is at `link`: the record, or the empty link for it.
    #[inline(always)]
    pub fn find(&self, mut link: Offset, key: u64) -> Result<Offset, Offset> {
        let mut bits = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        loop {
            let offset: Offset = *self.get(link);
            if offset == 0 {
                return Err(link);
            }
            if self.get::<Entry>(offset).key == key {
                return Ok(offset);
            }
            link = offset + std::mem::offset_of!(Entry, links) as u32 + (bits >> 63) as u32 * 4;
            bits <<= 1;
        }
    }

    #[inline(always)]
    pub fn lacks_headroom(&self) -> bool {
        self.used() + HEADROOM > self.touched
    }

    pub fn make_headroom(&mut self) {
        let wanted = (self.used() + HEADROOM + PAGE).next_multiple_of(PAGE);
        self.grow_to(wanted + RESERVE);
        let first = self.touched.max(self.used().next_multiple_of(PAGE));
        for offset in (first..wanted.min(self.len)).step_by(PAGE) {
            // SAFETY: the offset is in bounds, and past the records, where all is zero.
            unsafe { self.base.add(offset).write_volatile(0) };
        }
        self.touched = self.touched.max(wanted);
    }

    /// Replaces the contents with those of another arena.
    pub fn overwrite(&mut self, bytes: &[u8]) -> Option<()> {
        self.grow_to(bytes.len() + RESERVE + HEADROOM);
        if bytes.len() + RESERVE > self.len || bytes.len() < self.used() {
            return None;
        }
        self.slice_mut(0, bytes.len()).copy_from_slice(bytes);
        Some(())
    }

    fn grow_to(&mut self, wanted: usize) {
        if wanted > self.len && self.len < LIMIT_BYTES {
            self.backing.grow(wanted.next_power_of_two().min(LIMIT_BYTES));
            let bytes = self.backing.bytes();
            (self.base, self.len) = (bytes.cast(), bytes.len());
        }
    }
}
