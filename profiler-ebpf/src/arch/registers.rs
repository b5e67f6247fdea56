//! What the registers of all machines have in common.

use crate::memory::Typed;

/// A thread's user-mode registers.
#[derive(Clone, Copy)]
pub struct Registers(pub Typed);

impl Registers {
    /// # Safety
    ///
    /// `to` must be writable.
    #[inline(always)]
    pub unsafe fn save(self, to: *mut ktau_common::stack::record::SavedRegisters) {
        // SAFETY: the caller vouches for `to`, and any bytes are valid there.
        unsafe { crate::memory::read_into(to, self.0.0.cast()) }
    }
}
