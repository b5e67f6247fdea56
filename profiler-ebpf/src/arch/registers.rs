//! Reads a thread's saved registers.

use ktau_common::arch::without_signature;
use ktau_common::protocol::{MARK, MARK_MASK};

use super::{Arch, Native, Offsets};
use crate::memory::{Typed, user};

const OFFSETS: Offsets = Native::REGISTERS;

/// A thread's user-mode registers.
#[derive(Clone, Copy)]
pub struct Registers(pub Typed);

impl Registers {
    /// All ones outside a system call.
    #[inline(always)]
    pub fn syscall_number(self) -> u32 {
        self.0.field(OFFSETS.syscall_number)
    }

    #[inline(always)]
    pub fn first_argument(self, compat: bool) -> u64 {
        self.either(OFFSETS.compat_arguments[0], OFFSETS.arguments[0], compat)
    }

    #[inline(always)]
    pub fn second_argument(self, compat: bool) -> u64 {
        self.either(OFFSETS.compat_arguments[1], OFFSETS.arguments[1], compat)
    }

    #[inline(always)]
    pub fn third_argument(self) -> u64 {
        self.0.field(OFFSETS.arguments[2])
    }

    #[inline(always)]
    pub fn fifth_argument(self) -> u64 {
        self.0.field(OFFSETS.arguments[4])
    }

    #[inline(always)]
    pub fn sixth_argument(self) -> u64 {
        self.0.field(OFFSETS.arguments[5])
    }

    /// Whether the call may be a client's request.
    #[inline(always)]
    pub fn is_marked(self) -> bool {
        self.sixth_argument() & MARK_MASK == MARK
    }

    #[inline(always)]
    pub fn instruction_pointer(self) -> u64 {
        self.0.field(OFFSETS.instruction_pointer)
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> u64 {
        self.0.field(OFFSETS.frame_pointer)
    }

    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.0.field(OFFSETS.stack_pointer)
    }

    #[inline(always)]
    pub fn flags(self) -> u64 {
        self.0.field(OFFSETS.flags)
    }

    /// A function that calls no other has its return address only there, if there is one.
    #[inline(always)]
    pub fn link_register(self) -> Option<u64> {
        OFFSETS.link_register.map(|offset| without_signature(self.0.field(offset)))
    }

    /// At the entry of a function.
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        self.link_register().unwrap_or_else(|| user(self.stack_pointer()))
    }

    /// # Safety
    ///
    /// `to` must be writable.
    #[inline(always)]
    pub unsafe fn save(self, to: *mut ktau_common::stack::record::SavedRegisters) {
        // SAFETY: the caller vouches for `to`, and any bytes are valid there.
        unsafe { crate::memory::read_into(to, self.0.0.cast()) }
    }

    /// It reads both, since the verifier wants each load to have a fixed offset.
    #[inline(always)]
    fn either(self, narrow_at: u32, native_at: u32, compat: bool) -> u64 {
        if narrow_at == native_at {
            return self.0.field(native_at);
        }
        let (narrow, native) = (self.0.field(narrow_at), self.0.field(native_at));
        if compat { narrow } else { native }
    }
}
