//! TAU's queries of the calling thread's timers and events. Every place for a result is null or
//! writable.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_long};

use ktau_core::model::profile::UserEvent;
use ktau_core::model::tree::ROOT_NAME;

use super::results::{Figures, array, functions, lasting_text, with_threads};
use super::timers::Timer;
use crate::ffi::text::bytes;
use crate::runtime::{self, if_awake};
use crate::sys::Joined;

type Names = *const *const c_char;

unsafe fn put<T>(place: *mut T, make: impl FnOnce() -> T) {
    if !place.is_null() {
        // SAFETY: the caller vouches for the place.
        unsafe { place.write(make()) };
    }
}

/// # Safety
///
/// `names` must be null or hold `count` texts.
unsafe fn listed<'a>(names: Names, count: c_int) -> impl Iterator<Item = &'a [u8]> {
    let count = if names.is_null() { 0 } else { count.max(0) as usize };
    // SAFETY: the caller vouches for it.
    (0..count).map(move |index| unsafe { bytes(*names.add(index)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_names(kind: c_char, names: *mut Names, count: *mut c_int) {
    with_threads(false, |threads| {
        let found: Vec<&str> = match u8::from_ne_bytes(kind.to_ne_bytes()) {
            b't' => threads.iter().flat_map(functions).map(|(name, _)| name).collect(),
            b'e' => threads.iter().flat_map(|it| &it.user_events).map(|it| &*it.name).collect(),
            _ => vec!["TIME"],
        };
        // SAFETY: the caller vouches for the places.
        unsafe {
            put(names, || array(found.iter().map(|name| lasting_text(name.as_bytes()))));
            put(count, || found.len() as c_int);
        }
    });
}

/// TAU knows a timer by its name without the signature, so that is enough here too.
fn figures_of(names: &[&[u8]], or_with_signature: bool) -> Vec<Figures> {
    with_threads(false, |threads| {
        let Some(thread) = threads.first() else { return vec![Figures::UNKNOWN; names.len()] };
        let rows = functions(thread);
        let by_name: HashMap<_, _> = rows.iter().map(|(name, it)| (name.as_bytes(), it)).collect();
        let find = |wanted: &&[u8]| {
            let continues = |(name, _): &&(&str, Figures)| {
                name.as_bytes().strip_prefix(*wanted).is_some_and(|rest| rest.starts_with(b" "))
            };
            let longer = || Some(&rows.iter().find(continues).filter(|_| or_with_signature)?.1);
            by_name.get(wanted).copied().or_else(longer).copied().unwrap_or_default()
        };
        names.iter().map(find).collect()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_timer_values(
    names: Names,
    count: c_int,
    exclusive: *mut *mut *mut f64,
    inclusive: *mut *mut *mut f64,
    calls: *mut *mut c_int,
    subcalls: *mut *mut c_int,
) {
    // SAFETY: the caller vouches for the names.
    let names: Vec<_> = runtime::quietly(|| unsafe { listed(names, count) }.collect());
    let rows = figures_of(&names, true);
    let narrow = |count: i64| count.try_into().unwrap_or(c_int::MAX);
    // SAFETY: the caller vouches for the places.
    runtime::quietly(move || unsafe {
        put(exclusive, || array(rows.iter().map(|row| array([row.exclusive]))));
        put(inclusive, || array(rows.iter().map(|row| array([row.inclusive]))));
        put(calls, || array(rows.iter().map(|row| narrow(row.calls))));
        put(subcalls, || array(rows.iter().map(|row| narrow(row.subcalls))));
        drop(names);
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_handle_values(
    timer: Timer,
    exclusive: *mut f64,
    inclusive: *mut f64,
    calls: *mut c_long,
    subcalls: *mut c_long,
) {
    let rows = figures_of(&[timer.map_or(&[][..], |timer| timer.0.name)], false);
    let row = runtime::quietly(move || rows.into_iter().next().unwrap_or(Figures::UNKNOWN));
    // SAFETY: the caller vouches for the places.
    unsafe {
        put(exclusive, || row.exclusive);
        put(inclusive, || row.inclusive);
        put(calls, || row.calls);
        put(subcalls, || row.subcalls);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_event_values(
    names: Names,
    count: c_int,
    samples: *mut *mut c_int,
    max: *mut *mut f64,
    min: *mut *mut f64,
    mean: *mut *mut f64,
    sum_of_squares: *mut *mut f64,
) {
    with_threads(false, |threads| {
        let events = threads.iter().flat_map(|thread| &thread.user_events);
        let by_name: HashMap<_, _> = events.map(|event| (event.name.as_bytes(), event)).collect();
        // SAFETY: the caller vouches for the names.
        let found: Vec<_> = unsafe { listed(names, count) }.map(|it| by_name.get(it)).collect();
        let column = |figure: fn(&UserEvent) -> f64| {
            array(found.iter().map(|event| event.map_or(f64::NAN, |event| figure(event))))
        };
        let none = if threads.is_empty() { -1 } else { 0 };
        let narrow = |event: &&UserEvent| event.count.try_into().unwrap_or(c_int::MAX);
        // SAFETY: the caller vouches for the places.
        unsafe {
            put(samples, || array(found.iter().map(|event| event.map_or(none, narrow))));
            put(max, || column(|event| event.max));
            put(min, || column(|event| event.min));
            put(mean, || column(UserEvent::mean));
            put(sum_of_squares, || column(|event| event.sum_of_squares));
        }
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_depth() -> usize {
    let mut depth = 0;
    if_awake(|recorder| depth = recorder.engine().depth(usize::MAX) + 1);
    depth
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_name_at(depth: usize) -> *const c_char {
    let mut name = None;
    if_awake(|recorder| {
        let engine = recorder.engine();
        let inner = (engine.depth(usize::MAX) + 1).checked_sub(depth).filter(|_| depth > 0);
        let region = inner.map(|inner| engine.open_regions().nth(inner));
        name = region.map(|it| Joined::new(&[it.map_or(ROOT_NAME.as_bytes(), |it| it.name)]));
    });
    name.map_or(std::ptr::null(), |name| lasting_text(name.bytes()))
}
