//! A value that an interrupt, another CPU or another process may change at any time.

use core::cell::UnsafeCell;

use crate::ordering;

/// Every access is volatile, so accesses happen once and in program order. Other CPUs see them in
/// that order too, except for the stores of eBPF programs on aarch64: see the module `ordering`.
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
        unsafe { ordering::load(self.0.get()) }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: as in `get`.
        unsafe { ordering::store(self.0.get(), value) }
    }
}

impl<T: Copy> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Shared<u64> {
    /// Adds in one step that no interrupt can split, and returns the old value. In the baseline
    /// object that is read just before, and may have changed since.
    #[inline(always)]
    pub fn fetch_add(&self, amount: u64) -> u64 {
        #[cfg(all(target_arch = "bpf", feature = "baseline"))]
        // SAFETY: the pointer is valid and aligned. Only a relaxed addition whose result is unused
        // becomes the instruction that old kernels have.
        unsafe {
            use core::intrinsics::{AtomicOrdering, atomic_xadd};
            let old = self.get();
            atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(self.0.get(), amount);
            old
        }
        #[cfg(all(target_arch = "bpf", not(feature = "baseline")))]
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

    /// Counts on, and returns a number that no other caller gets. The baseline object skips a number
    /// when it meets another caller, and gives `u64::MAX` if that keeps happening.
    #[inline(always)]
    pub fn take_number(&self) -> u64 {
        if cfg!(not(feature = "baseline")) {
            return self.fetch_add(1);
        }
        for _ in 0..4 {
            let number = self.fetch_add(1);
            if self.get() == number.wrapping_add(1) {
                return number;
            }
        }
        u64::MAX
    }

    /// Adds to a value that has one writer.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}

/// `value`, of which the compiler knows nothing more. So it keeps the checks and masks that follow,
/// which the eBPF verifier needs.
#[inline(always)]
pub fn opaque<T: Copy>(value: T) -> T {
    #[cfg(target_arch = "bpf")]
    // SAFETY: reads a local.
    let value = unsafe { (&raw const value).read_volatile() };
    value
}

/// `items[index]`, in a form whose bounds check the eBPF verifier can follow: the compiler may
/// otherwise check one copy of the index and use another.
#[inline(always)]
pub fn checked<T, const N: usize>(items: &[T; N], index: usize) -> Option<&T> {
    items.get(opaque(index))
}
