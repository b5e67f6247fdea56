//! A place in a program that starts a region.

/// Longer names are cut. They stay distinct, since the key covers all of the name.
pub const NAME_LIMIT: usize = 4096;

/// Bits of [`Site::flags`].
pub mod flag {
    /// Measured by uprobes.
    pub const PROBED: u32 = 1;
    /// Switched off for being tiny and hot.
    pub const THROTTLED: u32 = 2;
    /// Set by the engine: the name was longer than [`NAME_LIMIT`](super::NAME_LIMIT).
    pub const CUT: u32 = 4;
    /// Kept apart from other sites of the same name.
    pub const SEPARATE: u32 = 1 << 8;
    /// The kinds. Without any of these bits, it is a function.
    pub const MARKER: u32 = 1 << 9;
    pub const WRAPPER: u32 = 1 << 10;
    pub const GENERAL: u32 = MARKER | WRAPPER;
    /// The bits that a program chooses.
    pub const CHOSEN: u32 = SEPARATE | GENERAL;
    /// No region but a [label](super::Site::label).
    pub const LABEL: u32 = 1 << 11;
    /// The first poll of an async function.
    pub const ASYNC: u32 = 1 << 12;
    /// A later poll, which is no new call.
    pub const RESUMED: u32 = 1 << 13;
    /// The name is a [code address](crate::code_address).
    pub const ADDRESS: u32 = 1 << 14;
}

#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// A hash of the rest. Unlike an address, it is still right after `dlclose` and in any thread,
    /// with nothing to register.
    pub key: u64,
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub flags: u32,
}

impl<'a> Site<'a> {
    pub const fn new(name: &'a [u8], file: &'a [u8], line: u32) -> Self {
        let key = hash(hash(line as u64, name), file);
        Self { key: if key == 0 { 1 } else { key }, name, file, line, flags: 0 }
    }

    pub const fn named(name: &'a [u8]) -> Self {
        Self::new(name, b"", 0)
    }

    /// The site of the polls that follow the first.
    #[must_use]
    pub const fn resumed(self) -> Self {
        Self { key: self.key.rotate_left(1) ^ 2 | 1, flags: self.flags | flag::RESUMED, ..self }
    }
}

/// Mixes a word at a time, since `ktau_start` may have to hash its name at run time.
pub const fn hash(seed: u64, mut bytes: &[u8]) -> u64 {
    const fn mix(state: u64, word: u64) -> u64 {
        let product = (state ^ word ^ 0x243f_6a88_85a3_08d3) as u128 * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    }
    let mut state = mix(mix(0, seed), bytes.len() as u64);
    while let Some((word, rest)) = bytes.split_first_chunk() {
        state = mix(state, u64::from_le_bytes(*word));
        bytes = rest;
    }
    let mut word = 0;
    while let [byte, rest @ ..] = bytes {
        word = word << 8 | *byte as u64;
        bytes = rest;
    }
    mix(mix(state, word), 0)
}
