//! The C interface. `include/ktau.h` documents it.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use ktau_core::engine::site::flag;
use ktau_core::engine::{Site, StackPlace, Stop};

use crate::recorder::Recorder;
use crate::{beacon, scope, thread};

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
}

/// # Safety
///
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_start(name: *const c_char) {
    if !beacon::is_dormant() {
        // SAFETY: the caller vouches for `name`.
        unsafe { start(name) };
    }
}

/// # Safety
///
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_stop(name: *const c_char) {
    if !beacon::is_dormant() {
        // SAFETY: the caller vouches for `name`.
        unsafe { stop(name) };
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
    if let Some(key) = site.key_for(name, is_constant)
        && thread::quickly(|recorder| {
            recorder.try_enter(key)?;
            recorder.engine.set_place(StackPlace::new(frame, guard));
            Some(())
        })
    {
        return key;
    }
    // SAFETY: the caller vouches for both.
    unsafe { enter_in_general(site, name, is_constant, frame, guard) }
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

// These three cannot unwind, being `extern "C"`, so that the functions above can jump to them.

#[inline(never)]
unsafe extern "C" fn start(name: *const c_char) {
    // SAFETY: the caller vouches for `name`.
    thread::at_boundary(|recorder| unsafe {
        match recorder.engine.expects_named(|known| is_same(name, known)) {
            Some(call) => recorder.engine.enter_expected(call),
            None => start_unexpected(recorder, name),
        }
    });
}

#[inline(never)]
unsafe extern "C" fn stop(name: *const c_char) {
    // SAFETY: the caller vouches for `name`.
    thread::at_boundary(|recorder| unsafe {
        if !recorder.engine.try_leave_named(|open| is_same(name, open))
            && let Some(name) = checked_name(recorder, name)
        {
            recorder.leave_slowly(Stop::Name(name));
        }
    });
}

#[inline(never)]
unsafe extern "C" fn enter_in_general(
    site: &CSite,
    name: *const c_char,
    is_constant: c_int,
    frame: usize,
    guard: usize,
) -> u64 {
    let place = StackPlace::new(frame, guard);
    let entered = thread::at_boundary(|recorder| match site.key_for(name, is_constant) {
        Some(key) if recorder.engine.try_enter(key) => {
            recorder.engine.set_place(place);
            key
        }
        // SAFETY: the caller vouches for both.
        _ => unsafe { enter_unremembered(recorder, site, name, is_constant != 0, place) },
    });
    entered.unwrap_or(0)
}

#[inline(never)]
unsafe fn start_unexpected(recorder: &mut Recorder, name: *const c_char) {
    // SAFETY: the caller vouches for `name`.
    if let Some(name) = unsafe { checked_name(recorder, name) } {
        recorder.enter(&Site::named(name));
    }
}

#[inline(never)]
unsafe fn enter_unremembered(
    recorder: &mut Recorder,
    site: &CSite,
    name: *const c_char,
    is_constant: bool,
    place: StackPlace,
) -> u64 {
    // SAFETY: the caller vouches for `name`.
    let Some(text) = (unsafe { checked_name(recorder, name) }) else { return 0 };
    // SAFETY: the macro sets the file to a literal.
    let file = unsafe { CStr::from_ptr(site.file) }.to_bytes();
    let described = Site { flags: site.flags & flag::CHOSEN, ..Site::new(text, file, site.line) };
    if is_constant && site.name.load(Ordering::Relaxed).is_null() {
        // The first write to the site may fault.
        recorder.own_work(|_| {
            let (unset, ordering) = (std::ptr::null_mut(), Ordering::Relaxed);
            if site.name.compare_exchange(unset, name.cast_mut(), ordering, ordering).is_ok() {
                site.key.store(described.key, Ordering::Release);
            }
        });
    }
    if recorder.engine.try_enter(described.key) {
        recorder.engine.set_place(place);
    } else {
        recorder.enter_slowly(&described, Some(place));
    }
    described.key
}

/// The name, unless it is null or empty, which gets a warning.
unsafe fn checked_name<'a>(recorder: &mut Recorder, name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller vouches for `name`.
    match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes()) {
        Some(name @ [_, ..]) => return Some(name),
        Some(_) => recorder.refuse(b"", "has an empty name, and is not recorded"),
        None => recorder.refuse(b"(null)", "has a null pointer for a name, and is not recorded"),
    }
    None
}
