//! Feeds the XML parser a line at a time, so that errors have a line number and no element
//! outgrows its limit. TAU copies bytes as they are, so those that are not UTF-8 get escapes.

use std::io::{self, BufRead, Cursor, Read};

use ktau_core::text::from_bytes;

use super::limits;

pub struct Lines<R> {
    input: R,
    line: Cursor<Vec<u8>>,
    pub number: usize,
    /// The parser's user resets it after each piece.
    pub piece_bytes: usize,
}

impl<R> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, line: Cursor::default(), number: 0, piece_bytes: 0 }
    }
}

impl<R: BufRead> BufRead for Lines<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.line.fill_buf()?.is_empty() {
            self.line.set_position(0);
            let line = self.line.get_mut();
            line.clear();
            let room = (limits::PIECE_BYTES + 1).saturating_sub(self.piece_bytes);
            self.piece_bytes += self.input.by_ref().take(room as u64).read_until(b'\n', line)?;
            limits::check_piece(self.piece_bytes, "a line or an element")
                .map_err(io::Error::other)?;
            self.number += usize::from(!line.is_empty());
            if str::from_utf8(line).is_err() {
                *line = from_bytes(line).into_bytes();
            }
        }
        self.line.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.line.consume(amount);
    }
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.line.read(buffer)
    }
}
