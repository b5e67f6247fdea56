//! Timers as TAU names them: static, dynamic, with a parameter, renamed, or mapped to a key.

use std::ffi::{c_char, c_int, c_long, c_ulong};
use std::io::{Cursor, Write};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ktau_core::engine::{self, site::flag};

use super::groups;
use super::notes::unmeasured;
use super::results::lasting_text;
use crate::api::interned;
use crate::api::scope::{self, Site};
use crate::ffi::text::bytes;
use crate::process::{control_page, timer_groups};
use crate::runtime::{self, if_awake};
use crate::sys::Joined;

pub type Timer = Option<&'static Site>;

/// The region `name[iteration] signature`.
pub fn timer(name: &[u8], signature: &[u8], iteration: Option<u64>, group: u64) -> Timer {
    let mut index = Cursor::new([0; 24]);
    if let Some(iteration) = iteration {
        let _ = write!(index, "[{iteration}]");
    }
    let index = &index.get_ref()[..index.position() as usize];
    let (name, file, line) = split_location(name);
    let signature = signature.trim_ascii();
    let space: &[u8] = if signature.is_empty() { b"" } else { b" " };
    let joined = Joined::new(&[name, index, space, signature]);
    let timer = in_group(engine::Site::new(joined.bytes(), file, line), groups::flags(group))?;
    if !signature.is_empty() {
        interned::word_of(timer)?.store((name.len() + index.len()) as u64, Relaxed);
    }
    Some(timer)
}

/// In its first group a name has the key that `ktau_start` gives it, so either can stop the other.
fn in_group(site: engine::Site, flags: u32) -> Timer {
    let add = || runtime::quietly(|| interned::add(&engine::Site { flags, ..site }));
    let first = interned::find(site.key).or_else(add)?;
    match first.0.flags & flag::TAU_GROUP == flags || flags == 0 {
        true => Some(first),
        false => interned::site(site.name, site.file, site.line, flags),
    }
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

/// The timer's word is the length of its name, if a signature follows that.
fn name_and_signature(timer: Timer) -> [&'static [u8]; 2] {
    let whole = timer.map_or(&[][..], |timer| timer.0.name);
    let len = timer.and_then(interned::word_of).map_or(0, |word| word.load(Relaxed));
    let parts = whole.split_at_checked(len as usize).filter(|_| len > 0);
    parts.map_or([whole, b""], |(name, signature)| [name, signature.trim_ascii()])
}

/// Each thread counts the iterations of a name from 0.
pub fn start_dynamic(name: &[u8]) {
    if control_page::is_dormant() {
        return;
    }
    let iteration = runtime::at_boundary(|recorder| recorder.next_iteration(name)).flatten();
    if let Some(timer) = timer(name, b"", iteration, groups::USER) {
        scope::enter(&timer.0);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_region_of_tau(
    name: *const c_char,
    signature: *const c_char,
    iteration: c_int,
) -> Timer {
    // SAFETY: the caller vouches for the texts.
    let (name, signature) = unsafe { (bytes(name), bytes(signature)) };
    timer(name, signature, iteration.try_into().ok(), groups::DEFAULT)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_timer(
    name: *const c_char,
    signature: *const c_char,
    group: c_ulong,
    iteration: c_int,
    spaced: c_int,
) -> Timer {
    // SAFETY: the caller vouches for the texts.
    let (name, signature) = unsafe { (bytes(name), bytes(signature)) };
    match iteration.try_into().ok() {
        // A dormant program must not keep a name for every iteration.
        Some(_) if control_page::is_dormant() => timer(name, signature, None, group),
        iteration if spaced != 0 => {
            timer(Joined::new(&[name, b" "]).bytes(), signature, iteration, group)
        }
        iteration => timer(name, signature, iteration, group),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_start_dynamic(name: *const c_char) {
    // SAFETY: the caller vouches for the text.
    start_dynamic(unsafe { bytes(name) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_parameter(name: *const c_char, value: c_long) {
    // SAFETY: the caller vouches for the text.
    if_awake(|recorder| recorder.parameter(unsafe { bytes(name) }, value));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_changed(
    old: Timer,
    name: *const c_char,
    signature: *const c_char,
    group: c_ulong,
) -> Timer {
    let key = old?.0.key;
    let mut is_running = false;
    if_awake(|recorder| is_running = recorder.engine().open_regions().any(|it| it.key == key));
    if is_running {
        unmeasured(b"changing a running timer", b"set its name, type or group before its start");
        return old;
    }
    let [old_name, old_signature] = name_and_signature(old);
    // SAFETY: the caller vouches for the texts.
    let given = |text: *const c_char| (!text.is_null()).then(|| unsafe { bytes(text) });
    let group = if group == 0 { ktau_tau_group_of(old) } else { group };
    timer(given(name).unwrap_or(old_name), given(signature).unwrap_or(old_signature), None, group)
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_text_of(timer: Timer, signature: c_int) -> *const c_char {
    lasting_text(name_and_signature(timer)[usize::from(signature != 0)])
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_group_of(timer: Timer) -> c_ulong {
    match timer_groups::mask_of(timer.map_or(0, |timer| timer.0.flags)) {
        timer_groups::ALL => groups::DEFAULT,
        mask => mask,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_map(key: c_ulong, timer: Timer) {
    if let (Some(word), Some(timer)) = (interned::word(b"mapping", &key.to_ne_bytes()), timer) {
        word.store(timer.0.key, Release);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_mapped(key: c_ulong) -> Timer {
    interned::find(interned::known_word(b"mapping", &key.to_ne_bytes())?.load(Acquire))
}
