//! ktau's own record of a [`Profile`].
//!
//! ```text
//! file    "KTAUREC\n", version, Profile, checksum of all that (8 bytes, little-endian)
//! number  unsigned LEB128; a float is its 8 bytes, little-endian
//! text    length, UTF-8
//! list    count, items            option  0, or 1 and the value
//! struct  length in bytes, fields in the order of `fields.rs`
//! ```
//!
//! A reader skips whatever follows the fields that it knows, so a field can be added at the end
//! of a struct without a new version.

mod fields;
pub(crate) mod wire;

use std::fmt;

use self::wire::{Reader, Wire};
use crate::cost::Cost;
use crate::fingerprint::fingerprint;
use crate::profile::{CallTree, Profile};

const MAGIC: &[u8; 8] = b"KTAUREC\n";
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

pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut body = Vec::new();
    profile.put(&mut body);
    seal(&body)
}

/// Puts the header and the checksum around `body`. Fuzzers use it to get past the checksum.
pub fn seal(body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body.len() + 24);
    bytes.extend(MAGIC);
    VERSION.put(&mut bytes);
    bytes.extend(body);
    bytes.extend(fingerprint(&bytes).to_le_bytes());
    bytes
}

/// Every index in the result is in range, and its size is linear in that of `bytes`.
pub fn decode(bytes: &[u8]) -> Result<Profile, DecodeError> {
    if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
        return Err(DecodeError::NotARecord);
    }
    let (sealed, checksum) = bytes.split_last_chunk().ok_or(DecodeError::Damaged)?;
    let mut reader = Reader(sealed.get(MAGIC.len()..).ok_or(DecodeError::Damaged)?);
    match u64::take(&mut reader).map_err(|_| DecodeError::Damaged)? {
        VERSION => {}
        other => return Err(DecodeError::UnknownVersion(other)),
    }
    if fingerprint(sealed) != u64::from_le_bytes(*checksum) {
        return Err(DecodeError::Damaged);
    }
    let profile = Profile::take(&mut reader)?;
    validate(&profile)?;
    Ok(profile)
}

fn require(holds: bool, rule: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::Invalid(rule)) }
}

fn validate(profile: &Profile) -> Result<(), DecodeError> {
    let known = |cost: &Cost| {
        cost.events().last().is_none_or(|&(largest, _)| profile.events.get(largest).is_some())
    };
    for thread in &profile.threads {
        let tree = &thread.tree;
        validate_tree(tree)?;
        let slow_calls = tree.functions.iter().flat_map(|function| &function.slowest);
        let hidden = tree.functions.iter().filter_map(|function| function.hidden_callees.as_ref());
        let mut costs = (tree.nodes.iter().map(|node| &node.own))
            .chain(slow_calls.map(|call| &call.cost))
            .chain(hidden.map(|(_, cost)| cost))
            .chain(thread.labels.iter().map(|label| &label.total));
        require(costs.all(known), "a cost names an unknown event")?;
    }
    Ok(())
}

fn validate_tree(tree: &CallTree) -> Result<(), DecodeError> {
    let rooted = tree.nodes.first().is_some_and(|root| (root.parent, root.function) == (0, 0));
    require(rooted && !tree.functions.is_empty(), "a call tree has no root")?;
    let mut edges = Vec::with_capacity(tree.nodes.len());
    for (index, node) in tree.nodes.iter().enumerate().skip(1) {
        require((node.parent as usize) < index, "a call path comes before its parent")?;
        let named = (1..tree.functions.len()).contains(&(node.function as usize));
        require(named, "a call path names an unknown function")?;
        edges.push(u64::from(node.parent) << 32 | u64::from(node.function));
    }
    edges.sort_unstable();
    require(edges.windows(2).all(|pair| pair[0] != pair[1]), "a call path is listed twice")?;
    let mut slow_calls = tree.functions.iter().flat_map(|function| &function.slowest);
    require(
        slow_calls.all(|call| (call.node as usize) < tree.nodes.len()),
        "a slow call names an unknown call path",
    )
}
