//! Hands out records, and finds them again. Nothing here makes a system call but [`Backing::grow`].

use std::sync::atomic::{Ordering, fence};

use ktau_common::slot::EVENT_COUNTERS;

use super::layout::{Entry, EventSumRecord, Head, Header, MAGIC, Offset, Plain, Tag};

/// The most that one thread's records can take.
pub const LIMIT_BYTES: usize = 512 << 20;
/// A good size to start with.
pub const INITIAL_BYTES: usize = 256 << 10;

pub(super) const NO_TAIL: (&[&[u8]], usize) = (&[], 0);

const PAGE: usize = 4096;
/// One boundary can meet every event counter for the first time. This much is kept touched, so that
/// doing so causes no page fault that the program would be charged for.
const HEADROOM: usize = EVENT_COUNTERS * size_of::<EventSumRecord>();
/// The end of a full arena is kept for the event sums of the overflow row and of ktau's own work.
const RESERVE: usize = 2 * HEADROOM;

/// Memory that starts as zeros and can grow, moving if it must.
///
/// # Safety
///
/// `bytes` must be initialised, valid for reading and writing, aligned to 8, and used by nothing
/// else. They may change only in `grow`, which must keep their contents and never shrink them.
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
        let empty = Box::into_raw(Box::default());
        // SAFETY: the pointer came from `Box::into_raw`, and is no longer kept.
        let mut words = unsafe { Box::from_raw(std::mem::replace(&mut self.0, empty)) }.into_vec();
        words.resize(words.len().max(len / 8), 0);
        self.0 = Box::into_raw(words.into_boxed_slice());
    }
}

impl Clone for Arena<Heap> {
    fn clone(&self) -> Self {
        let backing = Heap(Box::into_raw(self.slice::<u64>(0, self.len / 8).into()));
        Self { base: backing.bytes().cast(), len: self.len, touched: self.touched, backing }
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
        let mut arena =
            Self { base: bytes.cast(), len: bytes.len().min(LIMIT_BYTES), touched: 0, backing };
        if arena.len < 2 * RESERVE {
            return None;
        }
        *arena.header() =
            Header { magic: MAGIC, used: size_of::<Header>() as u32, ..Header::default() };
        Some(arena)
    }

    /// The record at `offset`.
    #[inline(always)]
    pub fn at<T: Plain>(&mut self, offset: Offset) -> &mut T {
        self.check::<T>(offset);
        // SAFETY: it has been checked.
        unsafe { self.at_unchecked(offset) }
    }

    #[inline(always)]
    pub fn get<T: Plain>(&self, offset: Offset) -> &T {
        self.check::<T>(offset);
        // SAFETY: it has been checked.
        unsafe { self.get_unchecked(offset) }
    }

    /// For the usual start and stop, which the checks would make half as costly again.
    ///
    /// # Safety
    ///
    /// A `T` must have been pushed at `offset`, by itself or as part of a record.
    #[inline(always)]
    pub unsafe fn at_unchecked<T: Plain>(&mut self, offset: Offset) -> &mut T {
        debug_assert!(self.holds::<T>(offset as usize, 1));
        // SAFETY: `push` checked the bounds and aligned the record.
        unsafe { &mut *self.base.add(offset as usize).cast() }
    }

    /// # Safety
    ///
    /// As for [`Arena::at_unchecked`].
    #[inline(always)]
    pub unsafe fn get_unchecked<T: Plain>(&self, offset: Offset) -> &T {
        debug_assert!(self.holds::<T>(offset as usize, 1));
        // SAFETY: `push` checked the bounds and aligned the record.
        unsafe { &*self.base.add(offset as usize).cast() }
    }

    /// The record that ends at `offset`.
    ///
    /// # Safety
    ///
    /// As for [`Arena::at_unchecked`].
    #[inline(always)]
    pub unsafe fn before_unchecked<T: Plain>(&mut self, offset: Offset) -> &mut T {
        debug_assert!(self.holds::<T>(offset as usize - size_of::<T>(), 1));
        // SAFETY: `push` checked the bounds and aligned the record.
        unsafe { &mut *self.base.add(offset as usize).cast::<T>().sub(1) }
    }

    #[inline(always)]
    fn holds<T>(&self, offset: usize, count: usize) -> bool {
        offset.is_multiple_of(align_of::<T>()) && offset + count * size_of::<T>() <= self.len
    }

    #[inline(always)]
    fn check<T>(&self, offset: Offset) {
        // SANITY: offsets come from `push`, and none from outside the engine.
        assert!(self.holds::<T>(offset as usize, 1), "no record lies at this offset");
    }

    #[inline(always)]
    pub fn pointer(&self, offset: Offset) -> *const u8 {
        self.base.wrapping_add(offset as usize)
    }

    /// The `len` items at `offset`, or none if they do not lie in the arena.
    pub fn slice<T: Plain>(&self, offset: usize, len: usize) -> &[T] {
        if offset.max(len) > self.len || !self.holds::<T>(offset, len) {
            return &[];
        }
        // SAFETY: the bounds and the alignment are checked.
        unsafe { std::slice::from_raw_parts(self.base.add(offset).cast(), len) }
    }

    pub fn slice_mut<T: Plain>(&mut self, offset: usize, len: usize) -> &mut [T] {
        if self.slice::<T>(offset, len).is_empty() {
            return &mut [];
        }
        // SAFETY: as in `slice`.
        unsafe { std::slice::from_raw_parts_mut(self.base.add(offset).cast(), len) }
    }

    #[inline(always)]
    pub fn header(&mut self) -> &mut Header {
        // SAFETY: `new` put it there.
        unsafe { self.at_unchecked(0) }
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        // SAFETY: `new` put it there.
        unsafe { self.get_unchecked::<Header>(0) }.used as usize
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
        fence(Ordering::Release);
        self.header().used = (offset + size) as u32;
        fence(Ordering::Release);
        Some(offset as Offset)
    }

    /// Appends `len` bytes of zeros that readers skip, and returns where they begin.
    pub fn push_scratch(&mut self, len: usize) -> Option<Offset> {
        let record = self.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), (&[], len))?;
        Some(record + size_of::<Head>() as Offset)
    }

    /// Grows if need be, so that records of `size` bytes in all can be pushed.
    pub fn make_room(&mut self, size: usize) -> Option<()> {
        let end = self.used() + size + RESERVE;
        self.grow_to(end + HEADROOM);
        (end <= self.len).then_some(())
    }

    /// Searches the tree whose root link is at `link`: the record, or the empty link for it.
    #[inline(always)]
    pub fn find(&self, link: Offset, key: u64) -> Result<Offset, Offset> {
        self.search(link, key, |link| *self.get(link), |offset| self.get::<Entry>(offset).key)
    }

    /// # Safety
    ///
    /// `link` must be the root link of a tree.
    #[inline(always)]
    pub unsafe fn find_unchecked(&self, link: Offset, key: u64) -> Result<Offset, Offset> {
        // SAFETY: a tree's links lead to entries alone.
        unsafe {
            let key_at = |offset| self.get_unchecked::<Entry>(offset).key;
            self.search(link, key, |link| *self.get_unchecked(link), key_at)
        }
    }

    #[inline(always)]
    fn search(
        &self,
        mut link: Offset,
        key: u64,
        follow: impl Fn(Offset) -> Offset,
        key_at: impl Fn(Offset) -> u64,
    ) -> Result<Offset, Offset> {
        let mut bits = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        loop {
            let offset = follow(link);
            if offset == 0 {
                return Err(link);
            }
            if key_at(offset) == key {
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
            (self.base, self.len) = (bytes.cast(), bytes.len().min(LIMIT_BYTES));
        }
    }
}
