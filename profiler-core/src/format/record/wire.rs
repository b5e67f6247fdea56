//! Numbers, text, lists and sections as bytes.

use std::collections::BTreeMap;

use super::error::{DecodeError, require};

const CUT: DecodeError = DecodeError::Invalid("a value runs past the end of its section");
const TOO_LARGE: DecodeError = DecodeError::Invalid("a number is too large");

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
}

/// The bytes not yet read.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// A length and that many bytes.
    pub fn section(&mut self) -> Result<Reader<'a>, DecodeError> {
        let length = usize::take(self)?;
        self.0.split_off(..length).map(Reader).ok_or(CUT)
    }

    /// A field that earlier writers did not have: the default if the section has ended.
    #[inline]
    pub fn added_field<T: Wire + Default>(&mut self) -> Result<T, DecodeError> {
        if self.0.is_empty() { Ok(T::default()) } else { T::take(self) }
    }
}

/// Writes what `fill` writes, behind its length.
pub(crate) fn put_section(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    // Most sections are short enough for one byte of length, and then nothing has to move.
    let start = out.len();
    out.push(0);
    fill(out);
    match out.len() - start - 1 {
        length @ ..0x80 => out[start] = length as u8,
        length => {
            let mut prefix = Vec::new();
            length.put(&mut prefix);
            out.splice(start..=start, prefix);
        }
    }
}

pub(super) fn put_list<T: Wire>(items: &[T], out: &mut Vec<u8>) {
    items.len().put(out);
    for item in items {
        item.put(out);
    }
}

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    #[inline]
    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut value = 0;
        for (index, &byte) in reader.0.iter().enumerate() {
            if index == 9 && byte > 1 {
                return Err(TOO_LARGE);
            }
            value |= Self::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                reader.0 = &reader.0[index + 1..];
                return Ok(value);
            }
        }
        Err(CUT)
    }
}

macro_rules! narrow_numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn put(&self, out: &mut Vec<u8>) {
                (*self as u64).put(out);
            }

            fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                u64::take(reader)?.try_into().map_err(|_| TOO_LARGE)
            }
        }
    )*};
}
narrow_numbers!(u8, u16, u32, usize);

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let number = u64::take(reader)?;
        require(number <= 1, "a flag is neither 0 nor 1")?;
        Ok(number == 1)
    }
}

impl Wire for f64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (bytes, rest) = reader.0.split_first_chunk().ok_or(CUT)?;
        reader.0 = rest;
        Ok(Self::from_le_bytes(*bytes))
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend(self.as_bytes());
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let text = str::from_utf8(reader.section()?.0);
        text.map(str::to_owned).map_err(|_| DecodeError::Invalid("a name is not UTF-8"))
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        bool::take(reader)?.then(|| T::take(reader)).transpose()
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok((A::take(reader)?, B::take(reader)?))
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self, out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        // The count is only a claim: beyond this, memory follows the items that really arrive.
        const TRUSTED_COUNT: usize = 1024;
        let count = usize::take(reader)?;
        let mut items = Self::with_capacity(count.min(TRUSTED_COUNT));
        for _ in 0..count {
            items.push(T::take(reader)?);
        }
        Ok(items)
    }
}

impl<V: Wire> Wire for BTreeMap<String, V> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Vec::take(reader)?.into_iter().collect())
    }
}
