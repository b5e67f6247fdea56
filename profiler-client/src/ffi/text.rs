//! C strings.

use std::ffi::{CStr, c_char};

/// Empty for a null pointer.
///
/// # Safety
///
/// `text` is null or a C string that outlives the result.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}
