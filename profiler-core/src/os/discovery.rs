//! How a launcher tells a linked program where its daemon is. See [`ktau_common::protocol`].

use std::fmt;

/// The value of [`DISCOVERY_VARIABLE`](ktau_common::protocol::DISCOVERY_VARIABLE).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Directions {
    pub discovery: u32,
    /// How many the launcher had itself. A program that has more may be killed for connecting.
    pub seccomp_filters: u32,
}

impl Directions {
    pub fn parse(text: &str) -> Option<Self> {
        let (discovery, filters) = text.split_once(':')?;
        Some(Self { discovery: discovery.parse().ok()?, seccomp_filters: filters.parse().ok()? })
    }
}

impl fmt::Display for Directions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.discovery, self.seccomp_filters)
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
