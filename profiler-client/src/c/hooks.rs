//! The hooks of `-finstrument-functions`.
//!
//! A function is known by its ELF file and its address in that file, so it is the same after
//! `dlclose`, and differs from whatever is loaded in its place. See [`ktau_core::code_address`].

use std::io::Cursor;

use ktau_core::code_address;
use ktau_core::engine::Site;
use ktau_core::engine::site::{self, NAME_LIMIT, flag};

use super::objects::{Object, Origin};
use crate::recorder::Recorder;
use crate::{beacon, interned, process, scope, sys, thread};

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_enter(function: usize, _call_site: usize) {
    if !beacon::is_dormant() {
        let key = key_of(function);
        thread::at_boundary(|recorder| {
            if !recorder.engine.try_enter(key) {
                enter_slowly(recorder, function, key);
            }
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __cyg_profile_func_exit(function: usize, _call_site: usize) {
    if !beacon::is_dormant() {
        scope::leave(key_of(function));
    }
}

#[inline(never)]
fn enter_slowly(recorder: &mut Recorder, function: usize, key: u64) {
    match interned::find(key).or_else(|| recorder.own_work(|_| describe(function, key))) {
        Some(site) => recorder.enter_slowly(&site.0, None),
        None => recorder.enter_slowly(&Site { key, ..Site::named(b"[unknown function]") }, None),
    }
}

#[inline]
fn key_of(function: usize) -> u64 {
    // SAFETY: the function is running, so its object stays loaded.
    let Origin { bias, path } = unsafe { Origin::of(function) }.unwrap_or_default();
    site::hash(function.wrapping_sub(bias) as u64, path).max(1)
}

#[cold]
fn describe(function: usize, key: u64) -> Option<&'static crate::Site> {
    // SAFETY: the function is running, so its object stays loaded.
    let object = unsafe { Object::holding(function) }?;
    let Origin { bias, path } = object.origin;
    let mut name = Cursor::new([0; code_address::NAME_BYTES]);
    let address = function.wrapping_sub(bias) as u64;
    code_address::write_name(&mut name, address, object.build_id()).ok()?;
    let mut buffer = [0; NAME_LIMIT];
    let file = absolute(path, &mut buffer).unwrap_or(path);
    let name = &name.get_ref()[..name.position() as usize];
    // Two files may have the same build id, or none.
    interned::add(&Site { key, name, file, line: 0, flags: flag::ADDRESS | flag::SEPARATE })
}

/// `None` if `path`, that of an [`Origin`], is as good as it gets.
fn absolute<'a>(path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    if path.starts_with(b"/") || process::is_sandboxed() {
        return None;
    }
    let (start, room) = (buffer.as_mut_ptr() as usize, buffer.len());
    if path.is_empty() {
        // SAFETY: the arguments are a C string, and the buffer with its size.
        let len = unsafe {
            sys::call(libc::SYS_readlink, [c"/proc/self/exe".as_ptr() as usize, start, room])
        }?;
        return buffer.get(..len);
    }
    // SAFETY: the arguments are the buffer and its size. The result counts a final NUL.
    let len = unsafe { sys::call(libc::SYS_getcwd, [start, room]) }?;
    *buffer.get_mut(len.checked_sub(1)?)? = b'/';
    buffer.get_mut(len..len + path.len())?.copy_from_slice(path);
    buffer.get(..len + path.len())
}
