//! Reads kernel memory, and words of the current thread's.
//!
//! A wrong kernel address does no harm here: the verifier refuses a program whose loads it cannot
//! check, and the loads that it allows give 0 where there is no memory. What may be null must be read
//! as an [`Address`]: on aarch64 before Linux 6.9, a load from a user address is a page fault of the
//! current process, which takes its `mmap_lock` and can deadlock it.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use ktau_common::arch::IS_AARCH64;
use ktau_common::config::CAST_STAND_IN;

use crate::config::{config, has_typed_tasks};

/// # Safety
///
/// Any bytes must be a valid value.
pub unsafe trait Plain: Copy + Default {}

macro_rules! plain {
    ($($type:ty),+) => {$(
        // SAFETY: it is made of integers.
        unsafe impl Plain for $type {}
    )+};
}
plain!(u8, u16, u32, u64, [u64; 2], [u64; 8], *const u8);

/// A pointer whose type the verifier knows, so that its fields are plain loads. On a kernel without
/// typed tasks it may be any address.
#[derive(Clone, Copy)]
pub struct Typed(pub *const u8);

impl Typed {
    #[inline(always)]
    pub fn field<T: Plain>(self, offset: u32) -> T {
        if has_typed_tasks() { self.load(offset) } else { self.untyped().copied(offset) }
    }

    /// For a program's context, which can be read in no other way.
    #[inline(always)]
    pub fn load<T: Plain>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the access against the type, and any bytes are a `T`.
        unsafe { self.0.wrapping_add(offset as usize).cast::<T>().read_volatile() }
    }

    /// Read no field of the result where it may be null.
    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.field(offset))
    }

    #[inline(always)]
    pub fn untyped(self) -> Address {
        Address(self.0 as u64)
    }
}

/// Any kernel address, or null.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Address {
    #[inline(always)]
    pub fn field<T: Plain>(self, offset: u32) -> T {
        let word_type = config!(word_type);
        if size_of::<T>() <= size_of::<u64>() && cfg!(not(feature = "baseline")) && word_type != 0 {
            let address = self.0 + u64::from(offset);
            if IS_AARCH64 && is_user_address(address) {
                return T::default();
            }
            return cast(address, word_type).load(0);
        }
        self.copied(offset)
    }

    #[inline(always)]
    fn copied<T: Plain>(self, offset: u32) -> T {
        let (address, mut value) = (self.0 + u64::from(offset), T::default());
        // SAFETY: the destination is a local, for which any bytes are valid.
        unsafe { read_into(&raw mut value, address as *const T) };
        value
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.field(offset))
    }
}

#[inline(always)]
pub fn is_user_address(address: u64) -> bool {
    address as i64 >= 0
}

/// The verifier reduces this to a move, so a read is one load where [`read_into`] is three calls.
#[inline(always)]
fn cast(address: u64, btf_type: u64) -> Typed {
    type Cast = extern "C" fn(u64, u64) -> *const u8;
    // SAFETY: in eBPF a function's address is its number, and the daemon replaces this one.
    let cast = unsafe { core::mem::transmute::<usize, Cast>(CAST_STAND_IN as usize) };
    Typed(cast(address, btf_type))
}

/// From the current thread's memory. 0 if it cannot be read without a fault.
#[inline(always)]
pub fn user<T: Plain>(address: u64) -> T {
    let mut value = T::default();
    // SAFETY: the destination is a local of that size, and the helper checks the source.
    unsafe { bpf_probe_read_user((&raw mut value).cast(), size_of::<T>() as u32, address as _) };
    value
}

/// Copies a value that is too large for the stack.
///
/// # Safety
///
/// All of `T` must lie in cells, so that it may change behind a shared reference.
#[inline(always)]
pub unsafe fn copy<T>(to: &T, from: &T) {
    // SAFETY: the caller vouches for the cells, and `from` is a valid `T`.
    unsafe { read_into(core::ptr::from_ref(to).cast_mut(), from) }
}

/// # Safety
///
/// As for [`copy`], and all zeros must be a valid `T`.
#[inline(always)]
pub unsafe fn zero<T>(value: &T) {
    // SAFETY: the caller vouches for the cells and for the zeros.
    unsafe { read_into(core::ptr::from_ref(value).cast_mut(), core::ptr::null()) }
}

/// Zeroes `to` if `from` cannot be read.
///
/// # Safety
///
/// `to` must be writable, and what it gets must be a valid `T`.
#[inline(always)]
pub unsafe fn read_into<T>(to: *mut T, from: *const T) {
    // SAFETY: the caller vouches for `to`, and the helper checks `from`.
    unsafe { bpf_probe_read_kernel(to.cast(), size_of::<T>() as u32, from.cast()) };
}
