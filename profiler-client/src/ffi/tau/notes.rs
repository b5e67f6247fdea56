//! Tells the reader of a profile what the program asked for in vain.

use std::ffi::c_char;

use crate::ffi::text::bytes;
use crate::runtime::if_awake;
use crate::sys::Joined;

pub fn unmeasured(what: &[u8], instead: &[u8]) {
    if_awake(|recorder| {
        recorder.note(Joined::new(&[what, b" is accepted but has no effect: ", instead]).bytes());
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ktau_tau_unmeasured(what: *const c_char, instead: *const c_char) {
    // SAFETY: the caller vouches for the texts.
    unsafe { unmeasured(bytes(what), bytes(instead)) };
}
