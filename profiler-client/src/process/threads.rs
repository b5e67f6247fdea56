//! The table through which other threads, and a child process, find each thread's mappings.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ktau_common::protocol::MAX_RECORDERS;
use ktau_core::format::trace::ring::Ring;

use super::control_page::CONTROL_PAGE;
use super::identity::lineage;
use super::slot_pages;
use crate::sys;

const FREE: u32 = 0;

/// Changed only under `CONTROL_PAGE.mapping`. A fork can come at any moment, and the child unmaps
/// what it finds here, so an address is withdrawn before its mapping goes.
pub struct ThreadEntry {
    /// The [`lineage`] of its maker, or [`FREE`].
    lineage: AtomicU32,
    /// Its thread has ended, and its memory waits for another.
    pub(super) is_spare: AtomicBool,
    pub tid: AtomicU32,
    /// When its engine started, on `CLOCK_MONOTONIC`.
    pub started_ns: AtomicU64,
    /// The attach state that its thread saw last, and how many resets it has obeyed.
    pub noticed: AtomicU64,
    pub resets: AtomicU32,
    /// Addresses, of which 0 is no mapping.
    pub(super) arena: AtomicUsize,
    pub(super) arena_len: AtomicUsize,
    pub(super) slot: AtomicUsize,
    pub(super) ring: AtomicUsize,
}

// SAFETY: zeros are valid atomic integers, and a free entry.
static TABLE: [ThreadEntry; MAX_RECORDERS] = unsafe { std::mem::zeroed() };
/// No entry from here on has ever been used, so its page has not been touched either.
static TABLE_END: AtomicUsize = AtomicUsize::new(0);

impl ThreadEntry {
    /// Hold `CONTROL_PAGE.mapping`.
    pub(super) fn claim() -> Option<&'static Self> {
        let is_claimed = |entry: &Self| {
            entry.lineage.load(Relaxed) == FREE
                && entry.lineage.compare_exchange(FREE, lineage(), Relaxed, Relaxed).is_ok()
        };
        let index = TABLE.iter().position(is_claimed)?;
        TABLE_END.fetch_max(index + 1, Relaxed);
        Some(&TABLE[index])
    }

    /// The start of the engine's memory. Null while it moves.
    pub fn arena(&self) -> *mut u8 {
        self.arena.load(Relaxed) as *mut u8
    }

    /// Where [`ThreadEntry::arena`] is kept, which does not move.
    pub fn arena_link(&self) -> u64 {
        self.arena.as_ptr().addr() as u64
    }

    /// At most `len` bytes from the start of the engine's memory. Block signals first.
    pub fn copy_arena(&self, len: usize) -> Vec<u8> {
        // Allocated first, since the allocator may have regions that need the lock.
        let mut bytes = vec![0_u8; len];
        let _locked = CONTROL_PAGE.mapping.lock();
        if self.arena().is_null() {
            return Vec::new();
        }
        bytes.truncate(self.arena_len.load(Relaxed));
        // SAFETY: the lock keeps the mapping in place. Its thread may be writing, which the reader
        // of the copy is made for.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self.arena(), bytes.len()) };
        bytes
    }

    /// Unmaps the thread's memory, and frees the entry. Block signals first.
    ///
    /// # Safety
    ///
    /// No part of the entry's [`ThreadMemory`](super::memory::ThreadMemory) may be used again.
    pub unsafe fn release(&self) {
        let _locked = CONTROL_PAGE.mapping.lock();
        // SAFETY: the caller vouches for the thread, and other threads take the lock.
        unsafe {
            sys::unmap(self.arena.swap(0, Relaxed), self.arena_len.load(Relaxed));
            slot_pages::unmap(self.slot.swap(0, Relaxed));
            sys::unmap(self.ring.swap(0, Relaxed), size_of::<Ring>());
        }
        self.is_spare.store(false, Relaxed);
        self.lineage.store(FREE, Relaxed);
    }
}

/// This process's recording threads.
pub fn entries() -> impl Iterator<Item = &'static ThreadEntry> {
    used().filter(|entry| entry.lineage.load(Relaxed) == lineage() && !entry.is_spare.load(Relaxed))
}

fn used() -> impl Iterator<Item = &'static ThreadEntry> {
    TABLE.iter().take(TABLE_END.load(Relaxed))
}

/// Unmaps the parent process's counters and call trees, which a child has no business with.
///
/// # Safety
///
/// No thread may use memory of the parent's again.
pub unsafe fn release_inherited() {
    for entry in used().filter(|entry| ![FREE, lineage()].contains(&entry.lineage.load(Relaxed))) {
        // SAFETY: the caller vouches for it.
        unsafe { entry.release() };
    }
}
