//! Where an engine stands, in few words, and what those words mean to a reader of its memory.

use super::arena::Backing;
use super::layout::{EngineLoss, FunctionRecord, Header, NodeRecord, Plain, ROOT, Tag};
use super::site::{NAME_LIMIT, OwnedSite};
use super::snapshot::read;
use super::state::Engine;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub now_ns: u64,
    /// The call path of the innermost open call, or 0. Its callers' have lower numbers.
    pub node: u32,
    /// How many calls have been ended without a stop so far. It wraps.
    pub unwound: u32,
}

impl<B: Backing> Engine<B> {
    #[inline]
    pub fn cursor(&self) -> Cursor {
        Cursor {
            now_ns: self.now_ns(),
            node: self.open_nodes().next().unwrap_or(0),
            unwound: self.arena.get::<Header>(0).losses[EngineLoss::Unwound as usize] as u32,
        }
    }
}

/// The caller's node and the site of a [`Cursor::node`]. `fetch` gives the bytes at an offset of
/// the engine's memory, none of which are trusted.
pub fn describe_node(
    node: u32,
    fetch: impl Fn(usize, usize) -> Option<Vec<u8>>,
) -> Option<(u32, OwnedSite)> {
    let path: NodeRecord = record(&fetch, node)?;
    let function: FunctionRecord = record(&fetch, path.function)?;
    let (name_len, file_len) = (function.name_len as usize, function.file_len as usize);
    let caller = path.entry.head.owner;
    let is_sound = path.entry.head.is(Tag::Node) && function.entry.head.is(Tag::Function);
    if !is_sound || caller >= node || name_len.max(file_len) > NAME_LIMIT {
        return None;
    }
    let name_at = path.function as usize + size_of::<FunctionRecord>();
    let site = OwnedSite {
        key: function.entry.key,
        name: fetch(name_at, name_len)?,
        file: fetch(name_at + name_len + 1, file_len)?,
        line: function.line,
        flags: function.flags,
    };
    Some((if caller == ROOT { 0 } else { caller }, site))
}

fn record<T: Plain>(fetch: impl Fn(usize, usize) -> Option<Vec<u8>>, offset: u32) -> Option<T> {
    read(&fetch(offset as usize, size_of::<T>())?, 0)
}
