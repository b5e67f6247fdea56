//! Maps the pages that a slot lies in. Those of more than 4 KiB hold parts of its neighbours too,
//! which belong to the same owner.

use ktau_common::slot::SLOT_BYTES;
use ktau_core::os::arch::{Arch, Native};

use crate::sys::{self, Descriptor};

/// Returns the address of the slot at `offset` in the array `slots`.
fn map(slots: &Descriptor, offset: usize) -> Option<usize> {
    let (start, len) = pages_of(offset);
    // SAFETY: the kernel chooses the place.
    Some(unsafe { sys::map(0, len, libc::PROT_READ, Some((slots, start))) }? + offset - start)
}

/// As [`map`], with every page present. Newer kernels map an array lazily, and the fault of a later
/// read would be charged to the program.
pub fn map_present(slots: &Descriptor, offset: usize) -> Option<usize> {
    let slot = map(slots, offset)?;
    let (start, len) = pages_of(slot);
    for page in (start..start + len).step_by(Native::page_bytes()) {
        // SAFETY: it has just been mapped for reading.
        unsafe { (page as *const u8).read_volatile() };
    }
    Some(slot)
}

/// As [`map`], giving up the slot at `old`, whose address stays readable. 0 is no slot.
///
/// # Safety
///
/// `old` must have come from this module.
pub unsafe fn replace(old: usize, slots: &Descriptor, offset: usize) -> Option<usize> {
    let ((old_start, old_len), (start, len)) = (pages_of(old), pages_of(offset));
    if old != 0 && old - old_start == offset - start {
        // SAFETY: the caller vouches for the old pages, which are as many as the new.
        unsafe { sys::map(old_start, len, libc::PROT_READ, Some((slots, start))) }?;
        return Some(old);
    }
    let new = map(slots, offset)?;
    if old != 0 {
        // SAFETY: as above. Zeros are an empty slot, and let the kernel free the old array.
        unsafe { sys::map(old_start, old_len, libc::PROT_READ, None) };
    }
    Some(new)
}

/// # Safety
///
/// `slot` must be 0 or have come from this module, and must not be used again.
pub unsafe fn unmap(slot: usize) {
    let (start, len) = pages_of(slot);
    // SAFETY: the caller vouches for it.
    unsafe { sys::unmap(start, len) }
}

/// The start of the page that an address or offset lies in, and from there to the slot's end.
fn pages_of(slot: usize) -> (usize, usize) {
    let before = slot % Native::page_bytes();
    (slot - before, before + SLOT_BYTES)
}
