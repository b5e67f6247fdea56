//! Groups of timers, by TAU's masks and by name.

use std::ffi::{c_char, c_int, c_ulong};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::notes::unmeasured;
use crate::api::interned;
use crate::ffi::text::bytes;
use crate::process::timer_groups::{self, ALL};

pub const DEFAULT: u64 = 0xffff_ffff;
pub const USER: u64 = 0x8000_0000;

/// As in `tau_groups.h`.
const KNOWN: [(&str, u64); 8] = [
    ("TAU_DEFAULT", DEFAULT),
    ("TAU_MESSAGE", 0x1),
    ("TAU_IO", 0x10),
    ("TAU_USER", USER),
    ("TAU_USER1", USER >> 1),
    ("TAU_USER2", USER >> 2),
    ("TAU_USER3", USER >> 3),
    ("TAU_USER4", USER >> 4),
];

/// TAU's own masks take the lower half of a word, and so names get the bits of the upper.
static NEXT_BIT: AtomicU32 = AtomicU32::new(32);

/// The bits of a site's flags that put it into `group`.
pub fn flags(group: u64) -> u32 {
    let mask = if group == DEFAULT || group == 0 { ALL } else { group };
    timer_groups::flags_of(mask).unwrap_or_else(|| {
        unmeasured(b"a timer's group", b"there are more than 255 different ones");
        0
    })
}

pub fn set_enabled(group: u64, enabled: bool) {
    timer_groups::set_enabled(if group == DEFAULT { ALL } else { group }, enabled);
}

pub fn named(name: &[u8]) -> u64 {
    if let Some(&(_, group)) = KNOWN.iter().find(|(known, _)| known.as_bytes() == name) {
        return group;
    }
    let Some(word) = interned::word(b"group", name) else { return USER };
    if word.load(Relaxed) == 0 {
        let bit = NEXT_BIT.fetch_add(1, Relaxed);
        if bit >= u64::BITS {
            unmeasured(b"a group's name after the 32nd", b"its timers are in TAU_USER");
        }
        let _ = word.compare_exchange(0, 1_u64.checked_shl(bit).unwrap_or(USER), Relaxed, Relaxed);
    }
    word.load(Relaxed)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_group(name: *const c_char) -> c_ulong {
    // SAFETY: the caller vouches for the text.
    named(unsafe { bytes(name) })
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_enable_group(group: c_ulong, enabled: c_int) -> c_ulong {
    set_enabled(group, enabled != 0);
    group
}
