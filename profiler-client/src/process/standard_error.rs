//! Prints past the program's own buffers and locks.

use super::process_slot::is_sandboxed;
use crate::sys;

pub fn print_warning(warning: &str) {
    print(format!("ktau: {}\n", ktau_core::text::printable(warning)).as_bytes());
}

pub fn print(mut bytes: &[u8]) {
    if is_sandboxed() {
        return;
    }
    let _ = sys::without_write_signals(|| {
        while !bytes.is_empty() {
            // SAFETY: the pointer and the length are those of a slice.
            match unsafe { sys::call(libc::SYS_write, [2, bytes.as_ptr() as usize, bytes.len()]) } {
                Some(written @ 1..) => bytes = &bytes[written..],
                _ => return Err(()),
            }
        }
        Ok(())
    });
}
