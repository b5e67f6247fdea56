//! A value that an interrupt, another CPU or another process may change at any time.

use core::cell::UnsafeCell;

/// Every access is volatile, so accesses happen once and in program order. That is all the
/// ordering that x86_64 needs; a weaker memory model will need barriers here.
#[derive(Default)]
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

impl<T: Copy> Shared<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the pointer comes from a reference, and `T` is plain data.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.0.get().write_volatile(value) }
    }
}

impl<T: Copy> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Shared<u64> {
    /// Adds in one step that no interrupt can split, and returns the old value.
    #[inline(always)]
    pub fn fetch_add(&self, amount: u64) -> u64 {
        #[cfg(target_arch = "bpf")]
        // SAFETY: the pointer is valid and aligned. `core` has no atomic arithmetic for BPF.
        unsafe {
            use core::intrinsics::{AtomicOrdering, atomic_xadd};
            atomic_xadd::<u64, u64, { AtomicOrdering::SeqCst }>(self.0.get(), amount)
        }
        #[cfg(not(target_arch = "bpf"))]
        // SAFETY: the pointer is valid and aligned.
        unsafe {
            use core::sync::atomic::{AtomicU64, Ordering};
            AtomicU64::from_ptr(self.0.get()).fetch_add(amount, Ordering::SeqCst)
        }
    }

    /// Adds to a value that has one writer.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}

/// `items[index]`, in a form whose bounds check the eBPF verifier can follow: the compiler may
/// otherwise check one copy of the index and use another.
#[inline(always)]
pub fn checked<T, const N: usize>(items: &[T; N], index: usize) -> Option<&T> {
    #[cfg(target_arch = "bpf")]
    // SAFETY: reads a local.
    let index = unsafe { (&raw const index).read_volatile() };
    items.get(index)
}
