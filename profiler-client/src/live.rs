//! Prints entries and exits as they happen, for `KTAU_PRINT`.

use std::io::{Cursor, Write};

use crate::{process, sys};

const LINE_BYTES: usize = 512;
const NAME_BYTES: usize = 300;
/// Deeper calls are indented no further.
pub const DEPTH_LIMIT: usize = 40;

/// A line on the stack, written with one call so that threads do not mix theirs.
pub struct Line(Cursor<[u8; LINE_BYTES]>);

impl Line {
    pub fn new(thread: u32, depth: usize, arrow: char, name: &[u8]) -> Self {
        let mut line = Cursor::new([0; LINE_BYTES]);
        let indent = 2 * depth.saturating_sub(1);
        let _ = write!(line, "ktau[{thread}] {:indent$}{arrow} ", "");
        for chunk in name[..name.len().min(NAME_BYTES)].utf8_chunks() {
            let invalid = chunk.invalid().iter().map(|_| '?');
            for character in chunk.valid().chars().chain(invalid) {
                let _ = write!(line, "{}", if character.is_control() { '?' } else { character });
            }
        }
        Self(line)
    }

    pub fn print(mut self, ending: std::fmt::Arguments) {
        let _ = writeln!(self.0, "{ending}");
        print(&self.0.get_ref()[..self.0.position() as usize]);
    }
}

pub fn print_warning(warning: &str) {
    print(format!("ktau: {}\n", ktau_core::text::printable(warning)).as_bytes());
}

/// To standard error, past the program's own buffers and locks.
pub fn print(mut bytes: &[u8]) {
    while !bytes.is_empty() && !process::is_sandboxed() {
        // SAFETY: the pointer and the length are those of a slice.
        match unsafe { sys::call(libc::SYS_write, [2, bytes.as_ptr() as usize, bytes.len()]) } {
            Some(written @ 1..) => bytes = &bytes[written..],
            _ => return,
        }
    }
}
