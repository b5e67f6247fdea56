//! Sentences about regions that were misused, for the reader of the profile.

use std::mem::offset_of;

use super::arena::{Backing, Claim};
use super::layout::{Entry, Header, Tag, TextRecord};
use super::site;
use super::state::Engine;

/// The most distinct warnings that one thread keeps. The losses still count every case.
pub(super) const MAX_WARNINGS: u32 = 32;
pub(super) const UNKNOWN_NAME: &[u8] = b"(unknown)";

const WARNED_NAME_LIMIT: usize = 200;

impl<B: Backing> Engine<B> {
    /// Keeps a sentence about a region for the reader, once for each name and sentence.
    pub fn warn(&mut self, name: &[u8], what: &str) {
        let name = &name[..name.len().min(WARNED_NAME_LIMIT)];
        let key = site::hash(site::hash(Tag::Warning as u64, what.as_bytes()), name);
        let Err(link) = self.arena.find(offset_of!(Header, texts) as u32, key) else { return };
        if self.at.warnings == MAX_WARNINGS {
            return;
        }
        let parts: [&[u8]; 4] = [b"region \"", name, b"\" ", what.as_bytes()];
        let len = parts.iter().map(|part| part.len()).sum();
        let record = TextRecord { entry: Entry { key, ..Entry::default() }, len: len as u64 };
        if let Some(text) =
            self.arena.push(Claim::Growing, (Tag::Warning, 0), record, (&parts, len))
        {
            *self.arena.at(link) = text;
            self.at.warnings += 1;
        }
    }

    pub(super) fn warn_of_site(&mut self, key: u64, what: &str) {
        let function = self.function(key);
        let name = function.map_or(UNKNOWN_NAME, |function| self.site_at(function).name);
        // The arena may move while the warning is written.
        let mut copy = [0; WARNED_NAME_LIMIT];
        let len = name.len().min(copy.len());
        copy[..len].copy_from_slice(&name[..len]);
        self.warn(&copy[..len], what);
    }
}
