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
}

/// Mixes a word at a time, since `ktau_start` may have to hash its name at run time.
pub(super) const fn hash(seed: u64, mut bytes: &[u8]) -> u64 {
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
