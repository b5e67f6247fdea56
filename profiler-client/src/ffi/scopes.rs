//! `KTAU_SCOPE`, and starts and stops by name.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use ktau_core::engine::site::flag;
use ktau_core::engine::{Site, StackPlace, Stop};

use super::text::bytes;
use crate::api::scope;
use crate::process::control_page::{self, CONTROL_PAGE};
use crate::process::permanent;
use crate::recorder::Recorder;
use crate::runtime;

// By this note libktau_mpi.so finds a copy whose symbols the program does not export. The control
// page refers to the symbol, so that a static link takes this object file.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.ktau, \"aw\"",
    ".balign 8",
    ".globl __ktau_start_and_stop",
    ".hidden __ktau_start_and_stop",
    "__ktau_start_and_stop:",
    "3: .quad {start}, {stop}",
    ".popsection",
    ".pushsection .note.ktau, \"a\", @note",
    ".balign 4",
    ".long 5, 4, 0x100",
    ".asciz \"ktau\"",
    ".balign 4",
    ".long 3b - .",
    ".popsection",
    start = sym ktau_start,
    stop = sym ktau_stop,
);

/// `struct ktau_site`: remembers the key of a constant name, to spare hashing it.
#[repr(C)]
pub struct CSite {
    file: *const c_char,
    line: u32,
    flags: u32,
    name: AtomicPtr<c_char>,
    key: AtomicU64,
}

impl CSite {
    /// Inlining can bring several constant names to one site. Only the first is remembered.
    #[inline(always)]
    fn key_for(&self, name: *const c_char, is_constant: c_int) -> Option<u64> {
        let key = self.key.load(Ordering::Acquire);
        let is_first = self.name.load(Ordering::Relaxed) == name.cast_mut();
        (is_constant != 0 && key != 0 && is_first).then_some(key)
    }

    fn remember(&self, name: *const c_char, key: u64) {
        let (unset, ordering) = (std::ptr::null_mut(), Ordering::Relaxed);
        if self.name.compare_exchange(unset, name.cast_mut(), ordering, ordering).is_ok() {
            self.key.store(key, Ordering::Release);
        }
    }
}

/// # Safety
///
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_start(name: *const c_char) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for `name`.
        unsafe {
            match CONTROL_PAGE.name_keys.get(name) {
                Some(key) => start_known(name, key),
                None => start(name),
            }
        }
    }
}

/// # Safety
///
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_stop(name: *const c_char) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for `name`.
        unsafe {
            match CONTROL_PAGE.name_keys.get(name) {
                Some(key) => stop_known(name, key),
                None => stop(name),
            }
        }
    }
}

/// # Safety
///
/// `site` is as the macro makes it, and `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_scope_enter(
    site: &CSite,
    name: *const c_char,
    is_constant: c_int,
    frame: usize,
    guard: usize,
) -> u64 {
    let place = StackPlace::new(frame, guard);
    // SAFETY: the caller vouches for both.
    unsafe {
        match site.key_for(name, is_constant) {
            Some(key) => enter_remembered(site, key, place),
            None => enter_by_name(site, name, is_constant != 0, place),
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_scope_leave(key: u64) {
    scope::leave(key);
}

#[inline(always)]
unsafe fn is_same(name: *const c_char, known: *const u8) -> bool {
    // SAFETY: the caller vouches for `name`, and the engine ends its names with a NUL.
    !name.is_null() && unsafe { libc::strcmp(name, known.cast()) } == 0
}

// These cannot unwind, being `extern "C"`, so that the functions above can jump to them.

#[inline(never)]
unsafe extern "C" fn start_known(name: *const c_char, key: u64) {
    if !runtime::quickly(|recorder| recorder.try_enter(key, None)) {
        // SAFETY: the caller vouches for `name`.
        unsafe { start_in_general(name, key) };
    }
}

#[inline(never)]
unsafe extern "C" fn stop_known(name: *const c_char, key: u64) {
    if !runtime::quickly(|recorder| recorder.try_leave(key)) {
        // SAFETY: the caller vouches for `name`.
        unsafe { stop_in_general(name, key) };
    }
}

#[inline(never)]
unsafe extern "C" fn start(name: *const c_char) {
    // SAFETY: the caller vouches for `name`.
    unsafe {
        if !runtime::quickly(|recorder| recorder.try_enter_named(|known| is_same(name, known)))
            && let Some(key) = key_of(name)
        {
            start_known(name, key);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn stop(name: *const c_char) {
    // SAFETY: the caller vouches for `name`.
    unsafe {
        if !runtime::quickly(|recorder| recorder.try_leave_named(|open| is_same(name, open)))
            && let Some(key) = key_of(name)
        {
            stop_known(name, key);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn start_in_general(name: *const c_char, key: u64) {
    // SAFETY: the caller vouches for `name`.
    let site = || Site { key, name: unsafe { bytes(name) }, file: b"", line: 0, flags: 0 };
    runtime::with_recorder(|recorder| {
        recorder.enter(key, None, |recorder| recorder.open_call(&site(), None))
    });
}

#[inline(never)]
unsafe extern "C" fn stop_in_general(name: *const c_char, key: u64) {
    // SAFETY: the caller vouches for `name`.
    let stop = || Stop::Name(unsafe { bytes(name) });
    runtime::with_recorder(|recorder| recorder.leave(Some(key), stop));
}

/// Hashes the name, and remembers the key if it is a literal.
#[inline(never)]
unsafe fn key_of(name: *const c_char) -> Option<u64> {
    // SAFETY: the caller vouches for `name`.
    let key = Site::named(unsafe { checked_name(name) }?).key;
    if permanent::holds(name.addr()) {
        CONTROL_PAGE.name_keys.insert(name, key);
    }
    Some(key)
}

/// Only three values live through the fast path, since each costs a saved register.
#[inline(always)]
unsafe fn enter_remembered(site: &CSite, key: u64, place: StackPlace) -> u64 {
    if runtime::quickly(|recorder| recorder.try_enter(key, Some(place))) {
        return key;
    }
    // SAFETY: the remembered name is a constant C string.
    unsafe { enter_in_general(site, site.name.load(Ordering::Relaxed), key, place) }
}

#[inline(never)]
unsafe extern "C" fn enter_by_name(
    site: &CSite,
    name: *const c_char,
    is_constant: bool,
    place: StackPlace,
) -> u64 {
    // SAFETY: the caller vouches for `name`, and the macro sets the file to a literal.
    let (Some(text), file) = (unsafe { (checked_name(name), bytes(site.file)) }) else { return 0 };
    let key = Site::new(text, file, site.line).key;
    if is_constant && site.name.load(Ordering::Relaxed).is_null() {
        // The first write to the site may fault.
        runtime::unrecorded(|_| site.remember(name, key));
    }
    if runtime::quickly(|recorder| recorder.try_enter(key, Some(place))) {
        return key;
    }
    // SAFETY: as above.
    unsafe { enter_in_general(site, name, key, place) }
}

#[inline(never)]
unsafe extern "C" fn enter_in_general(
    site: &CSite,
    name: *const c_char,
    key: u64,
    place: StackPlace,
) -> u64 {
    // SAFETY: the caller vouches for both.
    let open =
        move |recorder: &mut Recorder| unsafe { open_call(recorder, site, name, key, place) };
    let entered = runtime::with_recorder(move |recorder| recorder.enter(key, Some(place), open));
    if entered == Some(true) { key } else { 0 }
}

#[inline(never)]
unsafe fn open_call(
    recorder: &mut Recorder,
    site: &CSite,
    name: *const c_char,
    key: u64,
    place: StackPlace,
) {
    // SAFETY: the caller vouches for `name`, and the macro sets the file to a literal.
    let (name, file) = unsafe { (bytes(name), bytes(site.file)) };
    let flags = site.flags & flag::CHOSEN;
    recorder.open_call(&Site { key, name, file, line: site.line, flags }, Some(place));
}

/// The name, unless it is null or empty, which gets a warning.
#[inline(always)]
unsafe fn checked_name<'a>(name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for `name`.
    let text = unsafe { bytes(name) };
    if text.is_empty() {
        refuse_name(name.is_null());
    }
    (!text.is_empty()).then_some(text)
}

#[cold]
fn refuse_name(is_null: bool) {
    runtime::at_boundary(|recorder| match is_null {
        true => recorder.refuse(b"(null)", "has a null pointer for a name, and is not recorded"),
        false => recorder.refuse(b"", "has an empty name, and is not recorded"),
    });
}
