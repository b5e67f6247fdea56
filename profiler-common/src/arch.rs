//! What differs between x86_64 and aarch64. For the eBPF programs, that is the kernel's machine.

pub const IS_AARCH64: bool = cfg!(any(target_arch = "aarch64", bpf_target_arch = "aarch64"));

/// An aarch64 kernel is built for pages of 4, 16 or 64 KiB.
pub const LARGEST_PAGE_BYTES: usize = if IS_AARCH64 { 64 << 10 } else { 4096 };

/// How much of `struct pt_regs` it takes to unwind a stack.
pub const SAVED_REGISTERS: usize = if IS_AARCH64 { 36 } else { 21 };

/// A word of a stack without the pointer authentication code, which aarch64 may put above the 48
/// bits of a return address.
#[inline(always)]
pub const fn without_signature(word: u64) -> u64 {
    if IS_AARCH64 { word & !(0x7f << 48) } else { word }
}

/// Whether `pthread_self` gives `id` in the thread that has this thread pointer.
#[inline(always)]
pub const fn is_pthread_id(id: u64, thread_pointer: u64) -> bool {
    // There the structure lies just below the pointer, and its size is up to the C library.
    if IS_AARCH64 { thread_pointer.wrapping_sub(id) < 4096 } else { id == thread_pointer }
}
