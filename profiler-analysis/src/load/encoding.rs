//! Text files as other systems save them, and paths as text.

use std::path::Path;

use ktau_core::text::{from_bytes, printable};

/// Takes off a byte order mark, converts the UTF-16 that Windows tools write behind one, and
/// turns lone carriage returns into newlines. `from_utf8` decides what invalid bytes become.
pub(crate) fn decode_text(bytes: &[u8], from_utf8: fn(&[u8]) -> String) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        from_utf8(String::from_utf16_lossy(&units).as_bytes())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => from_utf8(rest),
    };
    if text.contains('\n') { text } else { text.replace('\r', "\n") }
}

/// A path as text that is safe on a terminal.
pub fn shown(path: &Path) -> String {
    printable(&from_bytes(path.as_os_str().as_encoded_bytes()))
}
