//! Joins texts without an allocator.

use std::io::{Cursor, Write};

/// A text on the stack, cut to fit.
pub struct Joined(Cursor<[u8; 1024]>);

impl Joined {
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut text = Cursor::new([0; _]);
        for part in parts {
            let _ = text.write(part);
        }
        Self(text)
    }

    pub fn push(&mut self, part: &[u8]) {
        let _ = self.0.write(part);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.get_ref()[..self.0.position() as usize]
    }
}
