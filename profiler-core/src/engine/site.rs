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
    /// An OpenMP construct, and a wait in one.
    pub const OPENMP: u32 = 1 << 20;
    pub const OPENMP_WAIT: u32 = 1 << 21;
    /// The bits that a program chooses.
    pub const CHOSEN: u32 = SEPARATE | GENERAL;
    /// No region but a [label](super::Site::label).
    pub const LABEL: u32 = 1 << 11;
    /// With [`LABEL`]: a [parameter](super::Site::parameter).
    pub const PARAMETER: u32 = 1 << 23;
    /// The client's number for the group of one of TAU's timers.
    pub const TAU_GROUP: u32 = 0xff << 24;
    /// The first poll of an async function.
    pub const ASYNC: u32 = 1 << 12;
    /// A later poll, which is no new call.
    pub const RESUMED: u32 = 1 << 13;
    /// The name is a [code address](crate::model::code_address).
    pub const ADDRESS: u32 = 1 << 14;
    /// A child process's part of a call that was open at the fork.
    pub const IN_CHILD: u32 = 1 << 15;
    /// The name that a code address stands for is one that the user has excluded.
    pub const EXCLUDED: u32 = 1 << 16;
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

    /// The site under which a child process goes on with a call that was open at the fork. The
    /// parent made that call, so the child's part has a row of its own.
    #[must_use]
    pub const fn in_child(self) -> Self {
        if self.flags & (flag::IN_CHILD | flag::LABEL) != 0 {
            return self;
        }
        Self { key: self.key ^ Self::IN_CHILD_KEY, flags: self.flags | flag::IN_CHILD, ..self }
    }

    const IN_CHILD_KEY: u64 = 0x9e37_79b9_7f4a_7c15;

    /// Whether a stop of the site with this key ends this site's call.
    const fn is_stopped_by(&self, key: u64) -> bool {
        self.key == key || self.flags & flag::IN_CHILD != 0 && self.key ^ Self::IN_CHILD_KEY == key
    }

    /// The site of the polls that follow the first.
    #[must_use]
    pub const fn resumed(self) -> Self {
        Self { key: self.key.rotate_left(1) ^ 2 | 1, flags: self.flags | flag::RESUMED, ..self }
    }
}

/// A [`Site`] with texts of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OwnedSite {
    pub key: u64,
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    pub line: u32,
    pub flags: u32,
}

impl OwnedSite {
    #[inline]
    pub fn borrow(&self) -> Site<'_> {
        // An engine keeps the key of 0 for its root.
        let Self { key, name, file, line, flags } = self;
        Site { key: (*key).max(1), name, file, line: *line, flags: *flags }
    }
}

impl From<Site<'_>> for OwnedSite {
    fn from(Site { key, name, file, line, flags }: Site) -> Self {
        Self { key, name: name.into(), file: file.into(), line, flags }
    }
}

/// Which open call a stop means.
#[derive(Clone, Copy, Debug)]
pub enum Stop<'a> {
    /// That of the site with this key.
    Key(u64),
    Name(&'a [u8]),
    Innermost,
}

impl Stop<'_> {
    /// The key that the site of its call is likely to have.
    #[inline]
    pub fn key(self) -> Option<u64> {
        match self {
            Self::Key(key) => Some(key),
            Self::Name(name) => Some(Site::named(name).key),
            Self::Innermost => None,
        }
    }

    /// Whether it can end a call of `open`.
    pub fn means(self, open: &Site) -> bool {
        match self {
            Self::Key(key) => open.is_stopped_by(key),
            // A name that was cut is known by its key.
            Self::Name(name) if name.len() > NAME_LIMIT => {
                open.is_stopped_by(Site::named(name).key)
            }
            Self::Name(name) => open.name == name,
            Self::Innermost => true,
        }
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
