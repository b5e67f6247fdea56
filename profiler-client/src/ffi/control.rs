//! Controls, tags and events.

use std::ffi::{c_char, c_int};

use super::text::bytes;
use crate::api::{control, tags};
use crate::runtime::if_awake;
use crate::session::local;
use crate::sys;

#[unsafe(no_mangle)]
pub extern "C" fn ktau_collect() {
    control::collect();
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_set_enabled(enabled: c_int) {
    control::set_enabled(enabled != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_pause() {
    control::pause();
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_resume() {
    control::resume();
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_reset() {
    control::reset();
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_dump() -> c_int {
    sys::keeping_errno(|| if control::dump().is_ok() { 0 } else { -1 })
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_run_id() -> *const c_char {
    local::run_id().map_or(std::ptr::null(), std::ffi::CStr::as_ptr)
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_set_node(node: c_int) {
    if let Ok(rank) = node.try_into() {
        local::set_rank(rank);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_flag_error() {
    tags::flag_error();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_label(label: *const c_char) {
    // SAFETY: the caller vouches for the text.
    if_awake(|recorder| recorder.label(unsafe { bytes(label) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_name_thread(name: *const c_char) {
    // SAFETY: the caller vouches for the text.
    if_awake(|recorder| recorder.name_thread(unsafe { bytes(name) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_event(name: *const c_char, value: f64) {
    // SAFETY: the caller vouches for the text.
    if_awake(|recorder| recorder.event(unsafe { bytes(name) }, value));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_metadata(key: *const c_char, value: *const c_char) {
    // SAFETY: the caller vouches for the texts.
    if_awake(|recorder| unsafe { recorder.metadata(bytes(key), bytes(value)) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_allocated(size: usize, file: *const c_char, line: u32) {
    if_awake(|recorder| {
        // SAFETY: the caller vouches for the text.
        let place = (!file.is_null()).then(|| (unsafe { bytes(file) }, line));
        recorder.count_allocation(size as u64, place);
    });
}
