//! Metadata and a thread's name: texts of which only the last value holds.
//!
//! A key has two notes for each power of two of length, and a value overwrites the older of them.
//! So memory does not grow with the number of values, and a program that is killed halfway through
//! one leaves the value before it whole. A checksum tells a reader which that is.

use std::sync::atomic::{Ordering, compiler_fence};

use super::layout::{NoteRecord, Offset};
use super::notes::{Note, NoteId, Topic, Values};
use super::site::NAME_LIMIT;
use super::{Backing, Engine};
use crate::fingerprint::fingerprint;

/// The values of a fact's note. Older libraries leave the checksum 0, and never overwrite.
const SET_NS: usize = 0;
const CHECKSUM: usize = 1;

const LEAST_ROOM: usize = 64;

#[derive(Clone, Copy)]
pub struct Fact<'a> {
    topic: Topic,
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Fact<'a> {
    /// Key and value are each cut to [`NAME_LIMIT`].
    pub fn metadata(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { topic: Topic::Metadata, key, value: &value[..value.len().min(NAME_LIMIT)] }
    }

    pub fn thread_name(name: &'a [u8]) -> Self {
        Self { topic: Topic::ThreadName, ..Self::metadata(b"", name) }
    }

    fn kept_key(&self) -> &[u8] {
        &self.key[..self.key.len().min(NAME_LIMIT)]
    }

    fn room(&self) -> usize {
        self.kept_key().len() + self.value.len().max(LEAST_ROOM).next_power_of_two()
    }

    fn notes(&self) -> [Note<'a>; 2] {
        let subject = |which| (2 * self.room() + which) as u64;
        [0, 1].map(|which| Note { topic: self.topic, subject: subject(which), name: self.key })
    }
}

/// False for a fact that was being overwritten.
pub(super) fn is_whole(text: &[u8], values: &Values) -> bool {
    values[CHECKSUM] == 0 || values[CHECKSUM] == checksum(text)
}

fn checksum(text: &[u8]) -> u64 {
    fingerprint(text).max(1)
}

impl<B: Backing> Engine<B> {
    /// Declines if the key has never had a value of about this length.
    pub fn try_set(&mut self, fact: &Fact) -> bool {
        let notes = fact.notes().map(|note| self.find_note(&note));
        let [Some(NoteId(first)), Some(NoteId(second))] = notes else { return false };
        let set_ns = |note| self.arena.get::<NoteRecord>(note).values[SET_NS];
        let (older, newer) =
            if set_ns(first) <= set_ns(second) { (first, second) } else { (second, first) };
        self.overwrite(older, fact, self.now_ns().max(set_ns(newer) + 1));
        true
    }

    /// With no room left, counts a loss.
    pub fn set(&mut self, fact: &Fact) {
        if fact.notes().iter().all(|note| self.make_note_with_room(note, fact.room()).is_some()) {
            self.try_set(fact);
        }
    }

    fn overwrite(&mut self, note: Offset, fact: &Fact, set_ns: u64) {
        let (key_len, value) = (fact.kept_key().len(), fact.value);
        let text =
            self.arena.slice_mut(note as usize + size_of::<NoteRecord>(), key_len + value.len());
        text[key_len..].copy_from_slice(value);
        let (len, checksum) = (text.len() as u32, checksum(text));
        let record = self.arena.at::<NoteRecord>(note);
        (record.subject, record.len, record.values[CHECKSUM]) = (key_len as u64, len, checksum);
        compiler_fence(Ordering::Release);
        record.values[SET_NS] = set_ns;
    }
}
