//! Reads the environment without allocating. A privileged program's environment is not its own, and
//! reads as empty.
//!
//! A value is only lent, since `setenv` may free it later.

use std::ffi::{CStr, c_char};

/// Calls `visit` with each name and its value.
pub fn for_each(mut visit: impl FnMut(&[u8], &[u8])) {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: it is null or a null-terminated list of C strings. Whoever changes it must know that
    // nobody is reading it, which is why `std::env::set_var` is unsafe.
    unsafe {
        if environ.is_null() || libc::getauxval(libc::AT_SECURE) != 0 {
            return;
        }
        let mut entry = environ;
        while !(*entry).is_null() {
            let mut parts = CStr::from_ptr(*entry).to_bytes().splitn(2, |&byte| byte == b'=');
            visit(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            entry = entry.add(1);
        }
    }
}

/// What `parse` makes of the variable, if it is set.
pub fn parse<T>(wanted: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let mut parsed = None;
    for_each(|name, value| {
        if parsed.is_none() && name == wanted.as_bytes() {
            parsed = parse(value);
        }
    });
    parsed
}
