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
//! A reader skips whatever follows the fields that it knows, and takes the default for those that
//! a struct ends without. So a field can be added at the end without a new version.

mod error;
mod fields;
pub(crate) mod wire;

use self::error::require;
pub use self::error::{DecodeError, VERSION};
use self::wire::{Reader, Wire};
use crate::fingerprint::fingerprint;
use crate::model::cost::Cost;
use crate::model::profile::{CallTree, Function, Profile};

const MAGIC: &[u8; 8] = b"KTAUREC\n";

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

fn validate(profile: &Profile) -> Result<(), DecodeError> {
    let known = |cost: &Cost| {
        cost.events().last().is_none_or(|&(largest, _)| profile.events.get(largest).is_some())
    };
    for thread in &profile.threads {
        let stacks = thread.stacks.as_ref().map(|stacks| &stacks.tree);
        for tree in std::iter::once(&thread.tree).chain(stacks) {
            validate_tree(tree)?;
        }
        require(thread.costs().all(known), "a cost names an unknown event")?;
        let mut frames = stacks.into_iter().flat_map(|tree| &tree.functions[1..]);
        require(frames.all(Function::is_frame), "a stack holds a counted function")?;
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
