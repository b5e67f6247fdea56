//! How a launcher tells a linked program where its daemon is. See [`ktau_common::protocol`].

use std::ffi::CStr;
use std::fmt;

use ktau_common::protocol::DOOR_VARIABLE;

/// [`DOOR_VARIABLE`], for a client that must not allocate to look it up.
pub const VARIABLE: &CStr = {
    const BYTES: [u8; DOOR_VARIABLE.len() + 1] = {
        let mut bytes = [0; _];
        bytes.split_at_mut(DOOR_VARIABLE.len()).0.copy_from_slice(DOOR_VARIABLE.as_bytes());
        bytes
    };
    match CStr::from_bytes_with_nul(&BYTES) {
        Ok(name) => name,
        Err(_) => panic!("the name holds a NUL"),
    }
};

/// The value of [`VARIABLE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directions {
    pub door: u32,
    /// How many the launcher had itself. A program that has more may be killed for knocking.
    pub seccomp_filters: u32,
}

impl Directions {
    pub fn parse(text: &str) -> Option<Self> {
        let (door, filters) = text.split_once(':')?;
        Some(Self { door: door.parse().ok()?, seccomp_filters: filters.parse().ok()? })
    }
}

impl fmt::Display for Directions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.door, self.seccomp_filters)
    }
}

/// What stands for a number of filters that could not be read.
pub const UNKNOWN_FILTERS: u32 = u32::MAX;

/// The number of filters in the text of `/proc/PID/status`, if that has the line.
pub fn seccomp_filters(status: &[u8]) -> Option<u32> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let count = lines.find_map(|line| line.strip_prefix(b"Seccomp_filters:\t"))?;
    Some(str::from_utf8(count).ok().and_then(|count| count.parse().ok()).unwrap_or(UNKNOWN_FILTERS))
}
