//! Why a record could not be read.

use std::fmt;

/// The version that this build writes and reads.
pub const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    NotARecord,
    UnknownVersion(u64),
    /// The checksum does not match.
    Damaged,
    /// The checksum matches, but the content breaks this rule.
    Invalid(&'static str),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotARecord => write!(f, "not a ktau record; copy it again, or move it away"),
            Self::UnknownVersion(version) => write!(
                f,
                "the record has version {version} and this ktau reads version {VERSION}; \
                 use the ktau that wrote it, or a newer one"
            ),
            Self::Damaged => write!(
                f,
                "the record is cut short or corrupt; copy it again, or move it away to read the rest"
            ),
            Self::Invalid(rule) => {
                write!(f, "the record is corrupt ({rule}); move it away to read the rest")
            }
        }
    }
}

impl std::error::Error for DecodeError {}

pub(super) fn require(holds: bool, rule: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::Invalid(rule)) }
}
