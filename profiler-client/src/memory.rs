//! Each recording thread's mappings, and the table through which other threads find them.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ktau_common::protocol::MAX_RECORDERS;
use ktau_common::slot::{SLOT_BYTES, Slot};
use ktau_core::engine::{Backing, INITIAL_BYTES};
use ktau_core::trace::ring::{self, Ring};

use crate::beacon::BEACON;
use crate::process;
use crate::sys::{self, Descriptor, SignalsBlocked};

/// Changed only under `BEACON.mapping`. A fork can come at any moment, and the child unmaps what it
/// finds here, so an address is withdrawn before its mapping goes.
pub struct Registration {
    /// [`process::lineage`] of its maker, or 0 while free.
    lineage: AtomicU32,
    pub tid: AtomicU32,
    /// When its engine started, on `CLOCK_MONOTONIC`.
    pub started_ns: AtomicU64,
    /// The ticket that its thread saw last, and how many resets it has obeyed.
    pub noticed: AtomicU64,
    pub resets: AtomicU32,
    arena: AtomicUsize,
    len: AtomicUsize,
    slot: AtomicUsize,
    ring: AtomicUsize,
}

static TABLE: [Registration; MAX_RECORDERS] = [const {
    Registration {
        lineage: AtomicU32::new(0),
        tid: AtomicU32::new(0),
        started_ns: AtomicU64::new(0),
        noticed: AtomicU64::new(0),
        resets: AtomicU32::new(0),
        arena: AtomicUsize::new(0),
        len: AtomicUsize::new(0),
        slot: AtomicUsize::new(0),
        ring: AtomicUsize::new(0),
    }
}; MAX_RECORDERS];
/// No entry from here on has ever been used, so its page has not been touched either.
static TABLE_END: AtomicUsize = AtomicUsize::new(0);

struct NeverWritten(Slot);
// SAFETY: nothing writes to it.
unsafe impl Sync for NeverWritten {}
/// What a thread reads in place of the kernel's counters when there is no daemon.
static NO_KERNEL: NeverWritten = NeverWritten(Slot::new());

impl Registration {
    /// The start of the engine's memory. Null while it moves.
    pub fn arena(&self) -> *mut u8 {
        self.arena.load(Relaxed) as *mut u8
    }

    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// # Safety
    ///
    /// Nothing may use the mappings again.
    unsafe fn release(&self) {
        // SAFETY: the caller vouches for it.
        unsafe {
            sys::unmap(self.arena.swap(0, Relaxed), self.len());
            sys::unmap(self.slot.swap(0, Relaxed), SLOT_BYTES);
            sys::unmap(self.ring.swap(0, Relaxed), size_of::<Ring>());
        }
        self.lineage.store(0, Relaxed);
    }
}

/// This process's recording threads. Hold `BEACON.mapping` while using their memory.
pub fn registrations() -> impl Iterator<Item = &'static Registration> {
    used().filter(|entry| entry.lineage.load(Relaxed) == process::lineage())
}

fn used() -> impl Iterator<Item = &'static Registration> {
    TABLE.iter().take(TABLE_END.load(Relaxed))
}

/// Unmaps the parent process's counters and call trees, which a child has no business with.
///
/// # Safety
///
/// No thread may use a [`Memory`] of the parent's again.
pub unsafe fn release_inherited() {
    let _locked = BEACON.mapping.lock();
    for entry in
        used().filter(|entry| ![0, process::lineage()].contains(&entry.lineage.load(Relaxed)))
    {
        // SAFETY: the caller vouches for it.
        unsafe { entry.release() };
    }
}

/// One thread's mappings. They are not released by a drop, which must make no system call.
pub struct Memory(&'static Registration);

impl Memory {
    /// Maps a memfd and a slot of a BPF array, or with `None` private memory. Block signals first.
    pub fn new(shared: Option<(&Descriptor, &Descriptor, usize)>) -> Option<Self> {
        let _locked = BEACON.mapping.lock();
        let index = TABLE.iter().position(|entry| entry.lineage.load(Relaxed) == 0)?;
        TABLE_END.fetch_max(index + 1, Relaxed);
        let entry = &TABLE[index];
        entry.lineage.store(process::lineage(), Relaxed);
        entry.len.store(INITIAL_BYTES, Relaxed);
        let map = |len, protection, file, field: &AtomicUsize| {
            // SAFETY: the kernel chooses the place.
            unsafe { sys::map(0, len, protection, file) }
                .map(|address| field.store(address, Relaxed))
        };
        let (arena, writable) =
            (shared.map(|(arena, ..)| (arena, 0)), libc::PROT_READ | libc::PROT_WRITE);
        let mapped =
            map(INITIAL_BYTES, writable, arena, &entry.arena).and_then(|()| match shared {
                Some((_, slots, offset)) => {
                    map(SLOT_BYTES, libc::PROT_READ, Some((slots, offset)), &entry.slot)
                }
                None => Some(()),
            });
        if mapped.is_none() {
            // SAFETY: nothing has seen the mappings.
            unsafe { entry.release() };
        }
        mapped.map(|()| Self(entry))
    }

    /// Maps the trace's ring too, with every page present so that marks cause no faults. Block
    /// signals first.
    pub fn with_ring(self, arena: &Descriptor) -> Option<Self> {
        let _locked = BEACON.mapping.lock();
        let (len, writable) = (size_of::<Ring>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses the place, and nothing has seen the mappings yet.
        unsafe {
            let Some(address) = sys::map(0, len, writable, Some((arena, ring::OFFSET))) else {
                self.release();
                return None;
            };
            self.0.ring.store(address, Relaxed);
            sys::call(libc::SYS_madvise, [address, len, libc::MADV_POPULATE_WRITE as usize]);
        }
        Some(self)
    }

    /// Valid until [`Memory::release`].
    pub fn ring(&self) -> Option<&'static Ring> {
        // SAFETY: it is a mapping of a ring's size, and any bytes are a valid ring.
        unsafe { (self.0.ring.load(Relaxed) as *const Ring).as_ref() }
    }

    pub fn registration(&self) -> &'static Registration {
        self.0
    }

    /// Valid until [`Memory::release`].
    pub fn slot(&self) -> &'static Slot {
        // SAFETY: it is a mapping of a slot's size, and any bytes are a valid slot.
        unsafe { (self.0.slot.load(Relaxed) as *const Slot).as_ref() }.unwrap_or(&NO_KERNEL.0)
    }

    /// # Safety
    ///
    /// Nothing may use the mappings again, and `BEACON.mapping` must be held.
    pub unsafe fn release(&self) {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.release() };
    }
}

// SAFETY: the mapping is writable and page-aligned, and only `grow` moves it.
unsafe impl Backing for Memory {
    fn bytes(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.0.arena(), self.0.len())
    }

    fn grow(&mut self, len: usize) {
        if process::is_sandboxed() {
            return;
        }
        let _blocked = SignalsBlocked::new();
        let _locked = BEACON.mapping.lock();
        let old = self.0.arena.swap(0, Relaxed);
        // SAFETY: the mapping is this value's, and the engine asks for its address again.
        let new = unsafe {
            sys::call(libc::SYS_mremap, [old, self.0.len(), len, libc::MREMAP_MAYMOVE as usize])
        };
        if new.is_some() {
            self.0.len.store(len, Relaxed);
        }
        self.0.arena.store(new.unwrap_or(old), Relaxed);
    }
}
