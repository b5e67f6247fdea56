//! What a small compressed file may unpack to. `docs/limits.md` has the same figures.

use ktau_core::units::{bytes, count};

use super::error::MergedError;

pub const FILE_BYTES: u64 = 2 << 30;
/// One line or element of XML, and the names of one thread's rows over all metrics.
pub const PIECE_BYTES: usize = 128 << 20;
pub const THREADS: usize = 1 << 20;
/// Of timers and of user events each, over all definitions.
pub const NAMES: usize = 1 << 22;
pub const METRICS: usize = 256;
pub const DEPTH: usize = 32;

pub fn check(amount: usize, limit: usize, what: &str) -> Result<(), MergedError> {
    match amount <= limit {
        true => Ok(()),
        false => Err(MergedError::TooLarge(format!("more than {} {what}", count(limit as u64)))),
    }
}

pub fn check_piece(len: usize, what: &str) -> Result<(), MergedError> {
    match len <= PIECE_BYTES {
        true => Ok(()),
        false => {
            Err(MergedError::TooLarge(format!("{what} of over {}", bytes(PIECE_BYTES as u64))))
        }
    }
}

pub fn file_too_large() -> MergedError {
    MergedError::TooLarge(format!("more than {} when unpacked", bytes(FILE_BYTES)))
}
