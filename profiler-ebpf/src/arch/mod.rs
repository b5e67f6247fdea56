//! What differs between the machines: each has a module with the same items.

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
mod registers;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

use ktau_common::protocol::{MARK, MARK_MASK};

#[cfg(bpf_target_arch = "aarch64")]
pub use self::aarch64::*;
pub use self::registers::Registers;
#[cfg(bpf_target_arch = "x86_64")]
pub use self::x86_64::*;

/// The smallest that a page can be.
pub const PAGE_BYTES: u64 = 4096;

impl Registers {
    /// Whether the call may be a client's request.
    #[inline(always)]
    pub fn is_marked(self) -> bool {
        self.sixth_argument() & MARK_MASK == MARK
    }
}

#[inline(always)]
pub fn is_user_address(address: u64) -> bool {
    address as i64 >= 0
}
