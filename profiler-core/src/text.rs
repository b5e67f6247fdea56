//! Turns users' bytes into text, keeping distinct names distinct.

use std::fmt::Write;

/// Valid UTF-8 stays as it is. Other bytes become `\xNN`, and so does a backslash before an `x`.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace("\\x", "\\x5cx"));
        push_escaped(&mut text, chunk.invalid());
    }
    text
}

/// Text from [`from_bytes`] that a terminal cannot take for a command: control and
/// direction-changing characters become the `\xNN` of their bytes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            push_escaped(&mut shown, character.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Spells each byte as `\xNN`.
pub(crate) fn push_escaped(text: &mut String, bytes: &[u8]) {
    bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escape_and_the_byte_that_it_spells_stay_distinct() {
        assert_eq!(from_bytes(b"a\xff"), "a\\xff");
        assert_eq!(from_bytes(b"a\\xff"), "a\\x5cxff");
        assert_eq!(from_bytes("é \\n".as_bytes()), "é \\n");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[0m\n\u{202e}é"), "a\\x1b[0m\\x0a\\xe2\\x80\\xaeé");
    }
}
