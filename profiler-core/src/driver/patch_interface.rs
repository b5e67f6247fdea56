//! What a copy of the library offers to `libktau_instrument.so`.
//!
//! A program that is linked with `libktau.a` exports no symbols, so an ELF note leads to this table.
//! Copies of different releases meet in one process: a changed table takes a new type of note.

use std::ffi::c_void;

use crate::os::tool_interface::Text;

/// The note's owner and type. Its descriptor is the distance from itself to the address of a
/// [`PatchInterface`].
pub const PATCH_NOTE: (&[u8], u32) = (b"ktau", 0x110);

/// The compiler takes them in order, and those two functions need one. `cargo xtask bench` checks it.
pub const LEAN_VECTOR_REGISTERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Entered {
    Declined = 0,
    Yes = 1,
    /// The call is only counted, or the process is dormant, so it must not be left.
    NotOpened = 2,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PatchInterface {
    /// Whether `try_enter` and `try_leave` were compiled so that they call no other library, and
    /// change no vector register beyond the first [`LEAN_VECTOR_REGISTERS`].
    pub is_lean: bool,
    /// The calling thread's state, for the next two.
    pub thread: extern "C" fn() -> *const c_void,
    /// They take that state and a key. If they decline, use `enter` or `leave`.
    pub try_enter: unsafe extern "C" fn(*const c_void, u64) -> Entered,
    pub try_leave: unsafe extern "C" fn(*const c_void, u64) -> bool,
    /// False if this is no time to record. The call must then not be left.
    pub enter: extern "C" fn(key: u64) -> bool,
    pub leave: extern "C" fn(key: u64),
    /// Ends a call that an exception or a `longjmp` has left.
    pub unwind: extern "C" fn(key: u64),
    /// Says that a signal handler has jumped out of one of these functions.
    pub recover: extern "C" fn(),
    /// Says what a key stands for, before its first call.
    pub describe: extern "C" fn(key: u64, name: Text, file: Text, flags: u32),
    /// Keeps a sentence for the reader of the profile. False if the thread does not record.
    pub warn: extern "C" fn(Text) -> bool,
    /// Counts starts and stops that came while the library was running, and were not recorded.
    pub count_reentered: extern "C" fn(u64),
    /// Calls the function with the pointer, as ktau's own work.
    pub quietly: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void),
    /// False too if a seccomp filter forbids the question.
    pub is_on_alternate_stack: extern "C" fn() -> bool,
    /// Whether a seccomp filter forbids the library's system calls.
    pub is_sandboxed: extern "C" fn() -> bool,
    /// Keeps a copy that has not started yet from recording, since another one will.
    pub stay_dormant: extern "C" fn(),
}
