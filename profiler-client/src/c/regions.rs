//! Regions and events that are named once and then used through a handle.

use std::ffi::{c_char, c_int};

use ktau_core::engine::site::flag;
use ktau_core::engine::{self, Stop};

use super::bytes;
use crate::tags::{Joined, if_awake};
use crate::{Site, beacon, interned, scope, thread};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_region_get(
    name: *const c_char,
    file: *const c_char,
    line: u32,
    flags: u32,
) -> Option<&'static Site> {
    // SAFETY: the caller vouches for the texts.
    let (name, file) = unsafe { (bytes(name), bytes(file)) };
    interned::site(name, file, line, flags & flag::CHOSEN)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_region_of_tau(
    name: *const c_char,
    signature: *const c_char,
    iteration: c_int,
) -> Option<&'static Site> {
    use std::io::Write;
    // SAFETY: the caller vouches for the texts.
    let (name, signature) = unsafe { (bytes(name), bytes(signature).trim_ascii()) };
    let mut index = [0; 16];
    let mut rest = &mut index[..];
    if iteration >= 0 {
        let _ = write!(rest, "[{iteration}]");
    }
    let unused = rest.len();
    let space: &[u8] = if signature.is_empty() { b"" } else { b" " };
    let (name, file, line) = split_location(name);
    let name = Joined::new(&[name, &index[..index.len() - unused], space, signature]);
    interned::site(name.bytes(), file, line, 0)
}

/// TAU's tools and PerfStubs write `name [{file} {line,column}...]`.
fn split_location(text: &[u8]) -> (&[u8], &[u8], u32) {
    let split = || {
        let (name, location) = str::from_utf8(text).ok()?.strip_suffix("}]")?.rsplit_once(" [{")?;
        let (file, place) = location.split_once("} {")?;
        let line = place.split(',').next()?.parse().ok()?;
        Some((name.trim_end().as_bytes(), file.as_bytes(), line))
    };
    split().unwrap_or((text, b"", 0))
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_region_start(region: Option<&Site>) {
    with_site(region, |site| _ = scope::enter(site));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_region_stop(region: Option<&Site>) {
    with_site(region, |site| scope::leave(site.key));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_stop_innermost() {
    if_awake(|recorder| recorder.leave_slowly(Stop::Innermost));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_region_sample(event: Option<&Site>, value: f64, with_context: c_int) {
    let name = event.map_or(&[][..], |event| event.0.name);
    if_awake(|recorder| match with_context {
        0 => recorder.event(name, value),
        _ => recorder.context_event(name, value),
    });
}

#[inline(always)]
fn with_site(region: Option<&Site>, work: impl FnOnce(&engine::Site)) {
    const WHY: &str = "has a null pointer for a handle, and is not recorded";
    match region {
        _ if beacon::is_dormant() => {}
        Some(site) => work(&site.0),
        None => _ = thread::at_boundary(|recorder| recorder.refuse(b"(null)", WHY)),
    }
}
