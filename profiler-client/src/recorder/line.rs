//! A line of `KTAU_PRINT`.

use std::io::{Cursor, Write};

use crate::process::standard_error;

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
        standard_error::print(&self.0.get_ref()[..self.0.position() as usize]);
    }
}
