//! The names of ktau's own files in an output directory.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::fingerprint::fingerprint;
use crate::format::tau;

pub(super) const OWN_PREFIX: &str = "ktau.";

/// The path for a file of the run, such as a trace, that is to go when the run is replaced.
/// Any `name` is safe, and different names give different paths.
pub fn own_path(dir: &Path, run_id: &str, name: &str) -> PathBuf {
    const LONGEST_NAME: usize = 160;
    let mut safe = String::new();
    for byte in name.bytes() {
        match byte {
            b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => safe.push(byte.into()),
            _ => drop(write!(safe, "%{byte:02x}")),
        }
    }
    if let Some(excess @ 1..) = safe.len().checked_sub(LONGEST_NAME) {
        safe.replace_range(..excess, &format!("{:016x}", fingerprint(name.as_bytes())));
    }
    dir.join(format!("{OWN_PREFIX}{}.{safe}", tau::run_tag(run_id)))
}
