//! The tool side of PerfStubs, which finds these functions with `dlsym`. So a program that carries
//! PerfStubs needs only `LD_PRELOAD=libktau.so`.

use std::ffi::{c_char, c_int};
use std::ptr::null;

use super::control::{ktau_dump, ktau_event, ktau_metadata};
use super::regions::{
    ktau_region_get, ktau_region_sample, ktau_region_start, ktau_region_stop, ktau_stop_innermost,
};
use super::tau::timers::ktau_region_of_tau;
use crate::api::control;
use crate::api::scope::Site;
use crate::process::control_page;
use crate::runtime;

/// PerfStubs takes a tool to be there if this is. The library starts and ends by itself.
#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_initialize() {}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_finalize() {}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_register_thread() {
    runtime::if_awake(|_| {});
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_pause_measurement() {
    control::set_enabled(false);
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_resume_measurement() {
    control::set_enabled(true);
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_dump_data() {
    ktau_dump();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_timer_create(name: *const c_char) -> Option<&'static Site> {
    // SAFETY: the caller vouches for the text.
    unsafe { ktau_region_of_tau(name, null(), -1) }
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_timer_start(timer: Option<&Site>) {
    ktau_region_start(timer);
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_timer_stop(timer: Option<&Site>) {
    ktau_region_stop(timer);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_start_string(name: *const c_char) {
    // SAFETY: the caller vouches for the text.
    unsafe { ps_tool_dynamic_phase_start(name, -1) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_stop_string(name: *const c_char) {
    // SAFETY: the caller vouches for the text.
    unsafe { ps_tool_dynamic_phase_stop(name, -1) };
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_stop_current() {
    ktau_stop_innermost();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_dynamic_phase_start(prefix: *const c_char, iteration: c_int) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for the text.
        ktau_region_start(unsafe { ktau_region_of_tau(prefix, null(), iteration) });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_dynamic_phase_stop(prefix: *const c_char, iteration: c_int) {
    if !control_page::is_dormant() {
        // SAFETY: the caller vouches for the text.
        ktau_region_stop(unsafe { ktau_region_of_tau(prefix, null(), iteration) });
    }
}

/// A parameter's values become a user event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_set_parameter(name: *const c_char, value: i64) {
    // SAFETY: the caller vouches for the text.
    unsafe { ktau_event(name, value as f64) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_create_counter(name: *const c_char) -> Option<&'static Site> {
    // SAFETY: the caller vouches for the text.
    unsafe { ktau_region_get(name, null(), 0, 0) }
}

#[unsafe(no_mangle)]
pub extern "C" fn ps_tool_sample_counter(counter: Option<&Site>, value: f64) {
    ktau_region_sample(counter, value, 0);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_set_metadata(key: *const c_char, value: *const c_char) {
    // SAFETY: the caller vouches for the texts.
    unsafe { ktau_metadata(key, value) };
}
