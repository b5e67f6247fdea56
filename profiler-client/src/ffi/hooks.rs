//! The hooks of `-finstrument-functions`.
//!
//! A function that can be unloaded is known by its ELF file and its address in that file, so it is
//! the same after `dlclose`, and differs from whatever is loaded in its place. For any other, its
//! address in memory is the key. For their names, see
//! [`ktau_core::model::code_address`].

use std::io::Cursor;

use ktau_core::engine::Site;
use ktau_core::engine::site::{self, NAME_LIMIT, flag};
use ktau_core::model::code_address;

use super::name_filter;
use super::objects::{Object, Origin};
use crate::api::{interned, scope};
use crate::process::{self, control_page, permanent};
use crate::recorder::Recorder;
use crate::{runtime, sys};

/// Keeps a key that is an address from being 0.
const PERMANENT_KEY: u64 = 1 << 63;

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(function: usize, _call_site: usize) {
    if control_page::is_dormant() {
    } else if permanent::program_holds(function) {
        enter(function, function as u64 | PERMANENT_KEY);
    } else {
        enter_in_library(function);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_exit(function: usize, _call_site: usize) {
    if control_page::is_dormant() {
    } else if permanent::program_holds(function) {
        scope::leave(function as u64 | PERMANENT_KEY);
    } else {
        leave_in_library(function);
    }
}

// These cannot unwind, being `extern "C"`, so that the hooks can jump to them.

#[inline(never)]
extern "C" fn enter_in_library(function: usize) {
    enter(function, key_of(function));
}

#[inline(never)]
extern "C" fn leave_in_library(function: usize) {
    scope::leave(key_of(function));
}

#[inline(never)]
extern "C" fn enter(function: usize, key: u64) {
    if !runtime::quickly(|recorder| recorder.try_enter(key, None)) {
        enter_in_general(function, key);
    }
}

#[inline(never)]
extern "C" fn enter_in_general(function: usize, key: u64) {
    runtime::with_recorder(|recorder| {
        recorder.enter(key, None, |recorder| open_call(recorder, function, key))
    });
}

#[inline(never)]
fn open_call(recorder: &mut Recorder, function: usize, key: u64) {
    match interned::find(key)
        .or_else(|| recorder.own_work(|recorder| describe(recorder, function, key)))
    {
        Some(site) => recorder.open_call(&site.0, None),
        None => recorder.open_call(&Site { key, ..Site::named(b"[unknown function]") }, None),
    }
}

#[inline]
fn key_of(function: usize) -> u64 {
    if permanent::holds(function) {
        return function as u64 | PERMANENT_KEY;
    }
    // SAFETY: the function is running, so its object stays loaded.
    let Origin { bias, path } = unsafe { Origin::of(function) }.unwrap_or_default();
    site::hash(function.wrapping_sub(bias) as u64, path).max(1)
}

#[cold]
fn describe(recorder: &mut Recorder, function: usize, key: u64) -> Option<&'static scope::Site> {
    // SAFETY: the function is running, so its object stays loaded.
    let object = unsafe { Object::holding(function) }?;
    let Origin { bias, path } = object.origin;
    let mut name = Cursor::new([0; code_address::NAME_BYTES]);
    let address = function.wrapping_sub(bias) as u64;
    code_address::write_name(&mut name, address, object.build_id()).ok()?;
    let mut buffer = [0; NAME_LIMIT];
    let file = absolute(path, &mut buffer).unwrap_or(path);
    let name = &name.get_ref()[..name.position() as usize];
    let excluded = match runtime::muted(|| name_filter::admits(&object, address)) {
        Some(true) => 0,
        Some(false) => flag::EXCLUDED,
        None => {
            const WHY: &str = "and others with compiler hooks have no symbol that the process can \
                read, so patterns of names do not apply to them. Do not strip the program";
            recorder.engine_mut().warn(b"(any)", WHY);
            0
        }
    };
    // Two files may have the same build id, or none.
    interned::add(&Site {
        key,
        name,
        file,
        line: 0,
        flags: flag::ADDRESS | flag::SEPARATE | excluded,
    })
}

/// `None` if `path`, that of an [`Origin`], is as good as it gets.
pub(super) fn absolute<'a>(path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    if path.starts_with(b"/") || process::is_sandboxed() {
        return None;
    }
    let (start, room) = (buffer.as_mut_ptr() as usize, buffer.len());
    if path.is_empty() {
        let link = c"/proc/self/exe".as_ptr() as usize;
        // SAFETY: the arguments are a C string, and the buffer with its size.
        let len = unsafe {
            sys::call(libc::SYS_readlinkat, [libc::AT_FDCWD as usize, link, start, room])
        }?;
        return buffer.get(..len);
    }
    // SAFETY: the arguments are the buffer and its size. The result counts a final NUL.
    let len = unsafe { sys::call(libc::SYS_getcwd, [start, room]) }?;
    *buffer.get_mut(len.checked_sub(1)?)? = b'/';
    buffer.get_mut(len..len + path.len())?.copy_from_slice(path);
    buffer.get(..len + path.len())
}
