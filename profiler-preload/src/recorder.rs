//! Finds the copy of the ktau library that records for this process, which can have only one.

use std::ffi::c_void;
use std::sync::OnceLock;

use ktau_core::os::tool_interface::{Collective, Message, NOTE, Region, Table, Text};

use crate::address_map::AddressMap;
use crate::first_release;
use crate::loaded;
use crate::log::complain;

/// The regions that its methods take must have come from them.
#[derive(Clone, Copy)]
pub struct Recorder(&'static Table);

/// A call that stops when this is dropped, as by an exception.
pub struct Running(Recorder, Region);

/// A region with a constant name.
pub struct NamedRegion {
    name: &'static str,
    flags: u32,
    region: OnceLock<Option<Region>>,
}

impl Recorder {
    /// The program's own copy, or else `libktau.so`, which so stays out of processes that make no
    /// wrapped call.
    #[inline]
    pub fn get() -> Option<Self> {
        static FOUND: OnceLock<Option<Recorder>> = OnceLock::new();
        match FOUND.get() {
            Some(found) => *found,
            None => {
                // Not under the cell's lock: a constructor that calls here holds the loader's.
                let found = loaded::keeping_errno(Self::find);
                *FOUND.get_or_init(|| found)
            }
        }
    }

    #[cold]
    fn find() -> Option<Self> {
        let found = Self::among_loaded()
            .or_else(|| loaded::load_sibling("libktau.so").and_then(|()| Self::among_loaded()));
        if found.is_none() {
            complain("wrapped calls are not recorded: put libktau.so beside the wrappers");
        }
        found
    }

    fn among_loaded() -> Option<Self> {
        let copies = loaded::objects_with(|object| {
            let current = object.note_target(NOTE).map(|place| (place, true));
            current.or_else(|| Some((object.note_target(first_release::NOTE)?, false)))
        });
        let (object, (place, is_current)) = copies.into_iter().next()?;
        object.keep_loaded();
        // SAFETY: the library's notes lead to these, which the loader has relocated.
        Some(Self(unsafe {
            match is_current {
                true => *(place as *const &Table),
                false => first_release::table(*(place as *const _)),
            }
        }))
    }

    pub fn region(self, name: &[u8], file: &[u8], line: u32, flags: u32) -> Option<Region> {
        (self.0.region)(Text::new(name), Text::new(file), line, flags)
    }

    /// The region `WHAT in FUNCTION`, after the function that holds `address`.
    ///
    /// # Safety
    ///
    /// The address must be that of code that is running, or about to.
    #[inline]
    pub unsafe fn region_at(
        self,
        what: &'static str,
        address: usize,
        flags: u32,
    ) -> Option<Region> {
        static KNOWN: AddressMap<Option<Region>> = AddressMap::new();
        let key = (address, what.as_ptr().addr());
        KNOWN.get(key).unwrap_or_else(|| {
            // SAFETY: the caller vouches for the address.
            let describe =
                || unsafe { (self.0.region_at)(Text::new(what.as_bytes()), address, flags) };
            self.unrecorded(|| KNOWN.insert(key, describe()))
        })
    }

    #[inline]
    pub fn start(self, region: Region) {
        // SAFETY: a process has one table, so the region is that table's.
        unsafe { (self.0.start)(region) }
    }

    #[inline]
    pub fn stop(self, region: Region) {
        // SAFETY: as above.
        unsafe { (self.0.stop)(region) }
    }

    #[inline]
    pub fn run(self, region: Region) -> Running {
        self.start(region);
        Running(self, region)
    }

    /// Records `call` as a call of the collective's function.
    #[inline]
    pub fn collective<T>(self, collective: &Collective, call: impl FnOnce() -> T) -> T {
        struct Stop<'a>(&'a Table, &'a Collective);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                // SAFETY: as above.
                unsafe { (self.0.stop_collective)(self.1) }
            }
        }
        // SAFETY: as above.
        unsafe { (self.0.start_collective)(collective) };
        let _stop = Stop(self.0, collective);
        call()
    }

    #[inline]
    pub fn message(self, message: &Message) {
        // SAFETY: as above.
        unsafe { (self.0.message)(message) }
    }

    pub fn set_world(self, rank: u32, size: u32) {
        (self.0.set_world)(rank, size);
    }

    pub fn event(self, name: &[u8], value: f64) {
        (self.0.event)(Text::new(name), value);
    }

    /// The profile shows each sentence once.
    #[cold]
    pub fn warn(self, sentence: &str) {
        (self.0.warn)(Text::new(sentence.as_bytes()));
    }

    /// Runs `work` as ktau's own, which is part of no cost.
    #[cold]
    pub fn unrecorded<T>(self, work: impl FnOnce() -> T) -> T {
        unsafe extern "C" fn run(work: *mut c_void) {
            // SAFETY: it is the pointer from below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        let (mut work, mut result) = (Some(work), None);
        let mut once: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
        // SAFETY: `run` takes the pointer for what it is.
        unsafe { (self.0.unrecorded)(run, (&raw mut once).cast()) };
        // SANITY: the library calls `run` whether or not it is recording.
        result.unwrap_or_else(|| unreachable!())
    }
}

impl Drop for Running {
    #[inline]
    fn drop(&mut self) {
        self.0.stop(self.1);
    }
}

impl NamedRegion {
    pub const fn new(name: &'static str, flags: u32) -> Self {
        Self { name, flags, region: OnceLock::new() }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn get(&self, recorder: Recorder) -> Option<Region> {
        *self.region.get_or_init(|| recorder.region(self.name.as_bytes(), b"", 0, self.flags))
    }
}
