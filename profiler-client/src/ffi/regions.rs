//! Regions and events that are named once and then used through a handle.

use std::ffi::{c_char, c_int};

use ktau_core::engine::site::flag;
use ktau_core::engine::{self, Stop};

use super::text::bytes;
use crate::api::interned;
use crate::api::scope::{self, Site};
use crate::process::control_page;
use crate::runtime::{self, if_awake};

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
pub extern "C" fn ktau_region_start(region: Option<&Site>) {
    with_site(region, |site| _ = scope::enter(site));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_region_stop(region: Option<&Site>) {
    with_site(region, |site| scope::leave(site.key));
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_stop_innermost() {
    if !control_page::is_dormant() {
        runtime::with_recorder(|recorder| recorder.leave(None, || Stop::Innermost));
    }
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
        _ if control_page::is_dormant() => {}
        Some(site) => work(&site.0),
        None => _ = runtime::at_boundary(|recorder| recorder.refuse(b"(null)", WHY)),
    }
}
