//! A Kokkos tool that makes regions of kernels, copies, fences, and the program's own regions and
//! sections. Kokkos loads it, and looks for these functions by name.
//!
//! Every text that Kokkos passes is a C string, and every pointer for an answer is valid.

#![expect(clippy::missing_safety_doc, reason = "the contract above holds for all")]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use ktau_core::os::tool_interface::Region;
use ktau_preload::Recorder;

/// `Kokkos_Profiling_SpaceHandle`: the name of a memory space.
#[repr(C)]
pub struct Space([u8; 64]);

thread_local! {
    /// The regions and the copies that are open, whose ends do not name them.
    static OPEN: RefCell<Vec<Option<Region>>> = const { RefCell::new(Vec::new()) };
    /// Kept only to save allocations.
    static NAME: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

static SECTIONS: Mutex<Vec<Option<Region>>> = Mutex::new(Vec::new());

impl Space {
    fn name(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// `None` in a thread that is ending.
fn with_name<T>(parts: &[&[u8]], work: impl FnOnce(Recorder, &[u8]) -> Option<T>) -> Option<T> {
    let recorder = Recorder::get()?;
    let joined = |name: &RefCell<Vec<u8>>| {
        let mut name = name.borrow_mut();
        name.clear();
        parts.iter().for_each(|part| name.extend_from_slice(part));
        work(recorder, name.trim_ascii_end())
    };
    NAME.try_with(joined).ok()?
}

fn region(parts: &[&[u8]]) -> Option<Region> {
    with_name(parts, |recorder, name| recorder.region(name, b"", 0, 0))
}

fn sample(parts: &[&[u8]], value: u64) {
    with_name(parts, |recorder, name| {
        recorder.event(name, value as f64);
        Some(())
    });
}

fn start(region: Option<Region>) -> Option<Region> {
    Recorder::get()?.start(region?);
    region
}

fn stop(region: Option<Region>) {
    if let Some((recorder, region)) = Recorder::get().zip(region) {
        recorder.stop(region);
    }
}

fn push(parts: &[&[u8]]) {
    let _ = OPEN.try_with(|open| open.borrow_mut().push(start(region(parts))));
}

fn pop() {
    let _ = OPEN.try_with(|open| stop(open.borrow_mut().pop().flatten()));
}

/// Kokkos would otherwise add a fence before and after each kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_request_tool_settings(_count: u32, requires_fences: *mut bool) {
    // SAFETY: that is the first of the settings.
    unsafe { *requires_fences = false };
}

/// Loads the library now, so that the first kernel does not wait for that.
#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_init_library(_order: i32, _version: u64, _count: u32, _: *mut c_void) {
    Recorder::get();
}

/// The id that Kokkos hands back at the end is the region itself.
macro_rules! with_ids {
    ($($prefix:literal $begin:ident $end:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $begin(label: *const c_char, _device: u32, id: *mut u64) {
            // SAFETY: see the crate.
            unsafe { *id = start(region(&[$prefix, text(label)])).map_or(0, |it| it.0.as_ptr() as u64) };
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $end(id: u64) {
            stop(NonNull::new(id as *mut c_void).map(Region));
        }
    )*};
}

with_ids! {
    b"Kokkos::parallel_for " kokkosp_begin_parallel_for kokkosp_end_parallel_for;
    b"Kokkos::parallel_reduce " kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce;
    b"Kokkos::parallel_scan " kokkosp_begin_parallel_scan kokkosp_end_parallel_scan;
    b"Kokkos::fence " kokkosp_begin_fence kokkosp_end_fence;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: see the crate.
    push(&[unsafe { text(name) }]);
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_pop_profile_region() {
    pop();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_begin_deep_copy(
    _to_space: Space,
    to: *const c_char,
    _to_address: *const c_void,
    _from_space: Space,
    from: *const c_char,
    _from_address: *const c_void,
    bytes: u64,
) {
    sample(&[b"Kokkos::deep_copy bytes"], bytes);
    // SAFETY: see the crate.
    unsafe { push(&[b"Kokkos::deep_copy ", text(from), b" to ", text(to)]) };
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_end_deep_copy() {
    pop();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_allocate_data(
    space: Space,
    label: *const c_char,
    _address: *const c_void,
    bytes: u64,
) {
    // SAFETY: see the crate.
    let name: [&[u8]; 4] =
        [b"Kokkos bytes allocated in ", space.name(), b" for ", unsafe { text(label) }];
    sample(&name, bytes);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: see the crate.
    sample(&[unsafe { text(name) }], 1);
}

/// Sections of one name share an id, so that making one in a loop takes no memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, id: *mut u32) {
    // SAFETY: see the crate.
    let region = region(&[unsafe { text(name) }]);
    let mut sections = SECTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    let index = sections.iter().position(|&known| known == region).unwrap_or_else(|| {
        sections.push(region);
        sections.len() - 1
    });
    // SAFETY: see the crate.
    unsafe { *id = index as u32 };
}

fn section(id: u32) -> Option<Region> {
    *SECTIONS.lock().unwrap_or_else(PoisonError::into_inner).get(id as usize)?
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_start_profile_section(id: u32) {
    start(section(id));
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_stop_profile_section(id: u32) {
    stop(section(id));
}
