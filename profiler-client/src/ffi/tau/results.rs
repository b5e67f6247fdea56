//! What the queries share: the profile so far, and memory for their answers.

use std::ffi::c_char;

use ktau_core::engine::site::NAME_LIMIT;
use ktau_core::model::profile::Thread;

use crate::api::interned;
use crate::process::control_page;
use crate::session::collection;
use crate::{runtime, sys};

/// A function's figures in one thread. Times are in microseconds, as TAU gives them.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: i64,
    pub subcalls: i64,
    pub exclusive: f64,
    pub inclusive: f64,
}

impl Figures {
    /// While nobody is profiling.
    pub const UNKNOWN: Self =
        Self { calls: -1, subcalls: -1, exclusive: f64::NAN, inclusive: f64::NAN };
}

/// Runs `work`, which may allocate, on this thread or on all. There is none while nobody is
/// profiling.
pub fn with_threads<T>(all: bool, work: impl FnOnce(&[Thread]) -> T) -> T {
    sys::keeping_errno(|| {
        let read = |recorder: &mut crate::recorder::Recorder| {
            collection::profile((!all).then(|| recorder.thread_entry())).threads
        };
        let threads = (!control_page::is_dormant()).then(|| runtime::unrecorded(read)).flatten();
        runtime::quietly(|| work(&threads.unwrap_or_default()))
    })
}

/// The root first, and then in the order of their first calls.
pub fn functions(thread: &Thread) -> Vec<(&str, Figures)> {
    let mut rows: Vec<_> = thread.tree.functions.iter().zip(thread.tree.flat()).collect();
    rows[1..].sort_by_key(|(function, _)| function.first_call_ns);
    let rows = rows.into_iter().map(|(function, row)| {
        let [exclusive, inclusive] = [row.own, row.total].map(|it| it.wall_ns() as f64 / 1000.0);
        let (calls, subcalls) = (row.calls as i64, row.subcalls as i64);
        (function.name.as_str(), Figures { calls, subcalls, exclusive, inclusive })
    });
    rows.collect()
}

/// A C string that the program need not free. Equal texts share one.
pub fn lasting_text(text: &[u8]) -> *const c_char {
    runtime::quietly(|| {
        let terminated = [&text[..text.len().min(NAME_LIMIT - 1)], b"\0"].concat();
        interned::site(&terminated, b"", 0, 0).map_or(c"".as_ptr(), |it| it.0.name.as_ptr().cast())
    })
}

/// An array that the program may `free`. Null if there is no memory.
pub fn array<T>(items: impl IntoIterator<Item = T>) -> *mut T {
    let items: Vec<T> = items.into_iter().collect();
    // SAFETY: any size may be asked for.
    let array: *mut T = unsafe { libc::calloc(items.len().max(1), size_of::<T>()) }.cast();
    for (index, item) in items.into_iter().enumerate().filter(|_| !array.is_null()) {
        // SAFETY: there is room for every item, and the allocator aligns it for any C type.
        unsafe { array.add(index).write(item) };
    }
    array
}
