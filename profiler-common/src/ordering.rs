//! Keeps the accesses to [`Shared`](crate::shared::Shared) values in order for other CPUs.
//!
//! x86_64 does that by itself. On aarch64, programs put a barrier after each load and before each
//! store. eBPF has no cheap one, so it has a [`barrier`] only where a reader depends on the order.
//! Miri gets the weaker half of each: the daemon's loads, and the stores of eBPF.

use core::sync::atomic::{Ordering, fence};

/// # Safety
///
/// As for `read_volatile`.
#[inline(always)]
pub unsafe fn load<T: Copy>(place: *mut T) -> T {
    // SAFETY: the caller vouches for it.
    let value = unsafe { plain::load(place) };
    if cfg!(any(target_arch = "aarch64", miri)) {
        fence(Ordering::Acquire);
    }
    value
}

/// # Safety
///
/// As for `write_volatile`.
#[inline(always)]
pub unsafe fn store<T: Copy>(place: *mut T, value: T) {
    if cfg!(all(target_arch = "aarch64", not(miri))) {
        fence(Ordering::Release);
    }
    // SAFETY: the caller vouches for it.
    unsafe { plain::store(place, value) }
}

/// No store that follows is seen before one that came earlier.
#[inline(always)]
pub fn barrier() {
    #[cfg(bpf_target_arch = "aarch64")]
    // SAFETY: it swaps a local. The kernel makes that a full barrier, as it does its own `xchg`.
    unsafe {
        use core::intrinsics::{AtomicOrdering, atomic_xchg};
        let mut word = 0;
        let place = core::hint::black_box(&raw mut word);
        atomic_xchg::<u64, { AtomicOrdering::SeqCst }>(place, 0);
    }
    if cfg!(miri) {
        fence(Ordering::Release);
    }
}

#[cfg(not(miri))]
mod plain {
    pub use core::ptr::{read_volatile as load, write_volatile as store};
}

/// Miri reorders only atomic accesses, and takes a race between others for a fault.
#[cfg(miri)]
mod plain {
    use core::mem::transmute_copy;
    use core::sync::atomic::Ordering::Relaxed;
    use core::sync::atomic::{AtomicU32, AtomicU64};

    pub unsafe fn load<T: Copy>(place: *mut T) -> T {
        // SAFETY: the size and the alignment are those of the integer.
        unsafe {
            match (size_of::<T>(), align_of::<T>()) {
                (8, 8) => transmute_copy(&AtomicU64::from_ptr(place.cast()).load(Relaxed)),
                (4, 4) => transmute_copy(&AtomicU32::from_ptr(place.cast()).load(Relaxed)),
                _ => place.read_volatile(),
            }
        }
    }

    pub unsafe fn store<T: Copy>(place: *mut T, value: T) {
        // SAFETY: as in `load`.
        unsafe {
            match (size_of::<T>(), align_of::<T>()) {
                (8, 8) => AtomicU64::from_ptr(place.cast()).store(transmute_copy(&value), Relaxed),
                (4, 4) => AtomicU32::from_ptr(place.cast()).store(transmute_copy(&value), Relaxed),
                _ => place.write_volatile(value),
            }
        }
    }
}
