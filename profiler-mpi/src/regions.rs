//! Finds the copy of the ktau library that records for this process.
//!
//! A process can have only one. A program that is linked with `libktau.a` exports none of its
//! symbols, so the library also has an ELF note, which leads to its two entry points.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use crate::loaded::{self, Object};

/// The lengths of the note's name and descriptor, its type and its name. The descriptor, which
/// follows, is the distance from itself to [`Regions`].
const NOTE_START: &[u8] = b"\x05\0\0\0\x04\0\0\0\0\x01\0\0ktau\0\0\0\0";

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Regions {
    start: unsafe extern "C" fn(*const c_char),
    stop: unsafe extern "C" fn(*const c_char),
}

impl Regions {
    /// The program's own copy, or else `libktau.so`, which so stays out of processes without MPI.
    pub fn get() -> Option<Self> {
        static FOUND: OnceLock<Option<Regions>> = OnceLock::new();
        let find = || loaded::objects().iter().find_map(Self::of);
        *FOUND.get_or_init(|| {
            let found = find().or_else(|| loaded::load_sibling("libktau.so").and_then(|()| find()));
            if found.is_none() {
                crate::complain("MPI calls are not recorded: put libktau.so beside libktau_mpi.so");
            }
            found
        })
    }

    fn of(object: &Object) -> Option<Self> {
        let mut candidates =
            object.notes.iter().flat_map(|notes| notes.windows(NOTE_START.len() + 4));
        let descriptor = candidates.find_map(|note| note.strip_prefix(NOTE_START))?;
        let distance = i32::from_ne_bytes(*descriptor.first_chunk()?);
        object.hold();
        let table = descriptor.as_ptr().addr().wrapping_add_signed(distance as isize);
        // SAFETY: the library's note leads to its table, which the loader has relocated.
        Some(unsafe { *(table as *const Self) })
    }

    pub fn start(self, name: &CStr) {
        // SAFETY: it takes a C string.
        unsafe { (self.start)(name.as_ptr()) }
    }

    pub fn stop(self, name: &CStr) {
        // SAFETY: it takes a C string.
        unsafe { (self.stop)(name.as_ptr()) }
    }
}
