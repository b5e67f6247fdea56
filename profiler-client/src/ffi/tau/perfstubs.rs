//! The queries of PerfStubs, over all threads. The structures are those of its `tool.h`, and each
//! pointer is null or to one of them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CString, c_char, c_uint, c_void};

use ktau_core::model::profile::UserEvent;

use super::results::{array, functions, with_threads};
use crate::runtime;

type Texts = *mut *mut c_char;

#[repr(C)]
pub struct TimerData {
    timers: c_uint,
    threads: c_uint,
    metrics: c_uint,
    timer_names: Texts,
    metric_names: Texts,
    /// By timer, then by thread, then by metric.
    values: *mut f64,
}

#[repr(C)]
pub struct CounterData {
    counters: c_uint,
    threads: c_uint,
    names: Texts,
    /// Count, sum, minimum, maximum and sum of squares, each by counter and then by thread.
    columns: [*mut f64; 5],
}

#[repr(C)]
pub struct Metadata {
    count: c_uint,
    names: Texts,
    values: Texts,
}

const METRICS: [&str; 3] = ["Calls", "Inclusive_TIME", "Exclusive_TIME"];

fn texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Texts {
    let owned = |text: &str| CString::new(text).unwrap_or_default().into_raw();
    array(texts.into_iter().map(|text| owned(text.as_ref())))
}

/// # Safety
///
/// `texts` must be null, or have come from [`texts`] with this count.
unsafe fn free_texts(texts: Texts, count: c_uint) {
    for index in (0..count as usize).filter(|_| !texts.is_null()) {
        // SAFETY: the caller vouches for it.
        drop(unsafe { CString::from_raw(*texts.add(index)) });
    }
    // SAFETY: as above.
    unsafe { libc::free(texts.cast()) };
}

/// Runs `free` on what `data` holds, and leaves zeros there.
///
/// # Safety
///
/// `data` must be null or valid, and all zeros a valid `T`.
unsafe fn release<T>(data: *mut T, free: impl FnOnce(T)) {
    if !data.is_null() {
        // SAFETY: the caller vouches for it.
        runtime::quietly(|| free(unsafe { data.replace(std::mem::zeroed()) }));
    }
}

/// # Safety
///
/// `place` must be null or writable.
unsafe fn answer<T>(place: *mut T, make: impl FnOnce(&[ktau_core::model::profile::Thread]) -> T) {
    if !place.is_null() {
        // SAFETY: the caller vouches for it.
        unsafe { place.write(with_threads(true, make)) };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_get_timer_data(data: *mut TimerData) {
    // SAFETY: the caller vouches for the place.
    unsafe {
        answer(data, |threads| {
            let rows: Vec<HashMap<_, _>> =
                threads.iter().map(|thread| functions(thread).into_iter().collect()).collect();
            let names: BTreeSet<&str> = rows.iter().flat_map(HashMap::keys).copied().collect();
            let cells = names.iter().flat_map(|name| rows.iter().map(move |row| row.get(name)));
            let cells = cells.map(|cell| cell.copied().unwrap_or_default());
            TimerData {
                timers: names.len() as c_uint,
                threads: threads.len() as c_uint,
                metrics: METRICS.len() as c_uint,
                timer_names: texts(&names),
                metric_names: texts(METRICS),
                values: array(cells.flat_map(|it| [it.calls as f64, it.inclusive, it.exclusive])),
            }
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_get_counter_data(data: *mut CounterData) {
    const COLUMNS: [fn(&UserEvent) -> f64; 5] =
        [|it| it.count as f64, |it| it.sum, |it| it.min, |it| it.max, |it| it.sum_of_squares];
    // SAFETY: the caller vouches for the place.
    unsafe {
        answer(data, |threads| {
            let rows = threads.iter().map(|thread| thread.user_events.iter());
            let rows: Vec<HashMap<_, _>> =
                rows.map(|events| events.map(|event| (&*event.name, event)).collect()).collect();
            let names: BTreeSet<&str> = rows.iter().flat_map(HashMap::keys).copied().collect();
            let cells = names.iter().flat_map(|name| rows.iter().map(move |row| row.get(name)));
            CounterData {
                counters: names.len() as c_uint,
                threads: threads.len() as c_uint,
                names: texts(&names),
                columns: COLUMNS
                    .map(|of| array(cells.clone().map(|it| it.map_or(0.0, |it| of(it))))),
            }
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_get_metadata(data: *mut Metadata) {
    // SAFETY: the caller vouches for the place.
    unsafe {
        answer(data, |threads| {
            let items = threads.iter().enumerate().flat_map(|(number, thread)| {
                let items = thread.metadata.iter();
                items.map(move |(key, value)| (format!("Thread {number}:{key}"), value))
            });
            let (names, values): (Vec<_>, Vec<_>) = items.unzip();
            Metadata { count: names.len() as c_uint, names: texts(names), values: texts(values) }
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_free_timer_data(data: *mut TimerData) {
    // SAFETY: the caller vouches that it came from the query.
    unsafe {
        release(data, |data| {
            free_texts(data.timer_names, data.timers);
            free_texts(data.metric_names, data.metrics);
            libc::free(data.values.cast());
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_free_counter_data(data: *mut CounterData) {
    // SAFETY: the caller vouches that it came from the query.
    unsafe {
        release(data, |data| {
            free_texts(data.names, data.counters);
            for column in data.columns {
                libc::free(column.cast::<c_void>());
            }
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ps_tool_free_metadata(data: *mut Metadata) {
    // SAFETY: the caller vouches that it came from the query.
    unsafe {
        release(data, |data| {
            free_texts(data.names, data.count);
            free_texts(data.values, data.count);
        });
    }
}
