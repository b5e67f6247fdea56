//! A recording thread's mappings.
//!
//! A drop must make no system call, which a seccomp filter may have forbidden by then. So they are
//! unmapped by [`ThreadEntry::release`] alone.

use std::ffi::c_int;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_common::slot::Slot;
use ktau_core::engine::{Backing, INITIAL_BYTES};
use ktau_core::format::trace::ring::{self, Ring};

use super::control_page::CONTROL_PAGE;
use super::process_slot::is_sandboxed;
use super::slot_pages;
use super::threads::ThreadEntry;
use crate::sys::{self, Descriptor, SignalsBlocked};

const WRITABLE: c_int = libc::PROT_READ | libc::PROT_WRITE;

pub struct ThreadMemory {
    pub arena: ArenaMemory,
    pub slot: Mapped<Slot>,
    pub ring: Option<Mapped<Ring>>,
}

/// What a daemon gives a thread to map.
pub struct SharedFiles<'a> {
    /// A memfd for the engine, and after that for the trace's ring.
    pub arena: &'a Descriptor,
    /// A BPF array, and where the thread's slot lies in it.
    pub slots: &'a Descriptor,
    pub slot_offset: usize,
    pub has_ring: bool,
}

/// A mapping whose bytes are a `T`, whatever they are.
pub struct Mapped<T>(NonNull<T>);

/// The engine's memory, which other threads find through its entry.
pub struct ArenaMemory(&'static ThreadEntry);

/// Memory of a fixed size for a copy of an engine. Unlike the others, it is unmapped by a drop.
pub struct PrivateMemory(*mut [u8]);

struct NeverWritten(Slot);
// SAFETY: nothing writes to it.
unsafe impl Sync for NeverWritten {}
/// What a thread reads in place of the kernel's counters when there is no daemon.
static NO_KERNEL: NeverWritten = NeverWritten(Slot::new());

impl ThreadMemory {
    /// Maps a daemon's files, or with `None` private memory. Block signals first.
    pub fn new(shared: Option<SharedFiles>) -> Option<Self> {
        let locked = CONTROL_PAGE.mapping.lock();
        let entry = ThreadEntry::claim()?;
        let memory = Self::map(entry, shared);
        drop(locked);
        if memory.is_none() {
            // SAFETY: nothing has seen the mappings.
            unsafe { entry.release() };
        }
        memory
    }

    /// # Safety
    ///
    /// The entry must be a spare that the caller alone has taken, and so has no ring.
    pub(super) unsafe fn of_spare(entry: &'static ThreadEntry) -> Self {
        let slot = NonNull::new(entry.slot.load(Relaxed) as *mut Slot);
        let slot = Mapped(slot.unwrap_or(NonNull::from_ref(&NO_KERNEL.0)));
        Self { arena: ArenaMemory(entry), slot, ring: None }
    }

    fn map(entry: &'static ThreadEntry, shared: Option<SharedFiles>) -> Option<Self> {
        let map = |len, file, field: &AtomicUsize| {
            // SAFETY: the kernel chooses the place.
            let address = unsafe { sys::map(0, len, WRITABLE, file) }?;
            field.store(address, Relaxed);
            NonNull::new(address as *mut u8)
        };
        entry.arena_len.store(INITIAL_BYTES, Relaxed);
        map(INITIAL_BYTES, shared.as_ref().map(|files| (files.arena, 0)), &entry.arena)?;
        let no_kernel = Mapped(NonNull::from_ref(&NO_KERNEL.0));
        let mut memory = Self { arena: ArenaMemory(entry), slot: no_kernel, ring: None };
        let Some(files) = shared else { return Some(memory) };

        let slot = slot_pages::map_present(files.slots, files.slot_offset)?;
        entry.slot.store(slot, Relaxed);
        memory.slot = Mapped(NonNull::new(slot as *mut Slot)?);
        if files.has_ring {
            let len = size_of::<Ring>();
            let ring = map(len, Some((files.arena, ring::OFFSET)), &entry.ring)?;
            let populate = [ring.as_ptr() as usize, len, libc::MADV_POPULATE_WRITE as usize];
            // SAFETY: it only makes the pages present, so that marks cause no faults.
            unsafe { sys::call(libc::SYS_madvise, populate) };
            memory.ring = Some(Mapped(ring.cast()));
        }
        Some(memory)
    }
}

impl<T> Deref for Mapped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it is mapped with the size of a `T` until a release, after which it is not used.
        unsafe { self.0.as_ref() }
    }
}

impl ArenaMemory {
    pub fn thread_entry(&self) -> &'static ThreadEntry {
        self.0
    }
}

// SAFETY: the mapping is writable and page-aligned, and only `grow` moves it.
unsafe impl Backing for ArenaMemory {
    fn bytes(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.0.arena(), self.0.arena_len.load(Relaxed))
    }

    fn grow(&mut self, len: usize) {
        let old_len = self.0.arena_len.load(Relaxed);
        if is_sandboxed() || len <= old_len {
            return;
        }
        let _blocked = SignalsBlocked::new();
        let _locked = CONTROL_PAGE.mapping.lock();
        let old = self.0.arena.swap(0, Relaxed);
        let arguments = [old, old_len, len, libc::MREMAP_MAYMOVE as usize];
        // SAFETY: the mapping is this value's, and the engine asks for its address again.
        let new = unsafe { sys::call(libc::SYS_mremap, arguments) };
        if new.is_some() {
            self.0.arena_len.store(len, Relaxed);
        }
        self.0.arena.store(new.unwrap_or(old), Relaxed);
    }
}

impl PrivateMemory {
    pub fn new(len: usize) -> Option<Self> {
        // SAFETY: the kernel chooses the place.
        let address = unsafe { sys::map(0, len, WRITABLE, None) }?;
        Some(Self(std::ptr::slice_from_raw_parts_mut(address as *mut u8, len)))
    }
}

// SAFETY: the mapping is writable and page-aligned, and never moves.
unsafe impl Backing for PrivateMemory {
    fn bytes(&self) -> *mut [u8] {
        self.0
    }

    fn grow(&mut self, _len: usize) {}
}

impl Drop for PrivateMemory {
    fn drop(&mut self) {
        if !is_sandboxed() {
            // SAFETY: the mapping is this value's.
            unsafe { sys::unmap(self.0.cast::<u8>() as usize, self.0.len()) };
        }
    }
}
