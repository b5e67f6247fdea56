//! A [`Table`] for a program that is linked with the first release of the library, which can only
//! start and stop regions by name.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::NonNull;
use std::sync::{Mutex, OnceLock, PoisonError};

use ktau_core::os::tool_interface::{Collective, Message, Region, Table, Text};

/// Its descriptor is the distance from itself to [`StartAndStop`].
pub const NOTE: (&[u8], u32) = (b"ktau", 0x100);

pub type StartAndStop = [unsafe extern "C" fn(*const c_char); 2];

static FUNCTIONS: OnceLock<StartAndStop> = OnceLock::new();

pub fn table(functions: StartAndStop) -> &'static Table {
    FUNCTIONS.get_or_init(|| functions);
    &Table {
        region,
        region_at,
        start,
        stop,
        start_collective,
        stop_collective,
        message,
        set_world,
        event,
        warn,
        unrecorded,
    }
}

extern "C" fn region(name: Text, _file: Text, _line: u32, _flags: u32) -> Option<Region> {
    static NAMES: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
    let name = CString::new(name.bytes()).ok()?;
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = names.get(&*name).copied().unwrap_or_else(|| Box::leak(name.into()));
    names.insert(kept);
    Some(Region(NonNull::from(kept).cast()))
}

extern "C" fn region_at(what: Text, _address: usize, flags: u32) -> Option<Region> {
    region(what, Text::new(b""), 0, flags)
}

unsafe extern "C" fn start(region: Region) {
    if let Some([start, _]) = FUNCTIONS.get() {
        // SAFETY: a region of this table is a C string.
        unsafe { start(region.0.as_ptr().cast()) }
    }
}

unsafe extern "C" fn stop(region: Region) {
    if let Some([_, stop]) = FUNCTIONS.get() {
        // SAFETY: a region of this table is a C string.
        unsafe { stop(region.0.as_ptr().cast()) }
    }
}

unsafe extern "C" fn start_collective(collective: &Collective) {
    // SAFETY: the caller vouches for the region.
    unsafe { start(collective.function) }
}

unsafe extern "C" fn stop_collective(collective: &Collective) {
    // SAFETY: the caller vouches for the region.
    unsafe { stop(collective.function) }
}

extern "C" fn message(_: &Message) {}
extern "C" fn set_world(_rank: u32, _size: u32) {}
extern "C" fn event(_name: Text, _value: f64) {}
extern "C" fn warn(_sentence: Text) {}

unsafe extern "C" fn unrecorded(work: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) {
    // SAFETY: the caller vouches for the function and its argument.
    unsafe { work(argument) }
}
