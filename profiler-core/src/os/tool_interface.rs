//! How ktau's preloaded libraries reach the one copy of the library that records for a process.
//!
//! A program that is linked with `libktau.a` exports none of its symbols, so an ELF note leads to
//! this table. A table that must change gets a new type of note.

use std::ffi::c_void;
use std::ptr::NonNull;

/// The note's owner and type. Its descriptor is the distance from itself to a pointer to the
/// [`Table`].
pub const NOTE: (&[u8], u32) = (b"ktau", 0x101);

/// A site that the library keeps for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Region(pub NonNull<c_void>);

// SAFETY: it points to something that never changes.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

/// Bytes that are borrowed for one call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text<'a> {
    start: *const u8,
    len: usize,
    borrow: std::marker::PhantomData<&'a [u8]>,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), borrow: std::marker::PhantomData }
    }

    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: `new` has taken the two from such a slice.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Direction {
    Sent,
    Received,
    /// A call that moves no data, or of which the amount is unknown.
    Neither,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Message {
    pub function: Region,
    /// A rank in `MPI_COMM_WORLD`, or `u32::MAX`.
    pub peer: u32,
    pub direction: Direction,
    pub bytes: u64,
    /// False for a call's second message with one peer.
    pub is_new_call: bool,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Collective {
    pub function: Region,
    pub site: Region,
    /// The first member, the last, and how many there are.
    pub members: [u32; 3],
    pub synchronizes: bool,
}

/// A [`Region`] must have come from the same table, and an address must be that of running code.
#[repr(C)]
pub struct Table {
    /// By name, file, line and flags.
    pub region: extern "C" fn(Text, Text, u32, u32) -> Option<Region>,
    /// A region that will be named `WHAT in FUNCTION`, after an address in that function.
    pub region_at: unsafe extern "C" fn(Text, usize, u32) -> Option<Region>,
    pub start: unsafe extern "C" fn(Region),
    pub stop: unsafe extern "C" fn(Region),
    /// These two start and stop its function too.
    pub start_collective: unsafe extern "C" fn(&Collective),
    pub stop_collective: unsafe extern "C" fn(&Collective),
    pub message: unsafe extern "C" fn(&Message),
    /// The rank in `MPI_COMM_WORLD`, and its size.
    pub set_world: extern "C" fn(u32, u32),
    /// Adds a sample to a user event.
    pub event: extern "C" fn(Text, f64),
    /// Adds a sentence to the profile's warnings.
    pub warn: extern "C" fn(Text),
    /// Calls a function with its argument, as ktau's own work.
    pub unrecorded: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void),
}
