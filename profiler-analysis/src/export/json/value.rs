//! The means of writing values without first building them in memory.

use std::io::{self, Write};

use ktau_core::model::losses::Losses;
use serde::ser::{Serialize, Serializer};

/// Compact JSON in which no character can act on a terminal.
pub(crate) fn write_value(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    struct Inert;
    impl serde_json::ser::Formatter for Inert {
        fn write_string_fragment<W: Write + ?Sized>(
            &mut self,
            out: &mut W,
            text: &str,
        ) -> io::Result<()> {
            if text.bytes().all(|byte| byte < 0x7f) {
                return out.write_all(text.as_bytes());
            }
            text.chars().try_for_each(|character| match character.is_control() {
                true => write!(out, "\\u{:04x}", character as u32),
                false => write!(out, "{character}"),
            })
        }
    }
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))?)
}

/// Adds keys and values to a map that is being serialized.
macro_rules! entries {
    ($map:ident; $($key:literal: $value:expr),* $(,)?) => {
        $($map.serialize_entry($key, &$value)?;)*
    };
}
pub(super) use entries;

/// A list whose items are made as they are written.
pub(super) struct Lazy<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

pub(crate) fn losses_json(losses: &Losses) -> serde_json::Value {
    losses.iter().collect()
}
