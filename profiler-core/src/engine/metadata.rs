//! Metadata and a thread's name: texts of which only the last value holds.
//!
//! A key has two annotations for each power of two of length, and a value overwrites the older of
//! them. So memory does not grow with the number of values, and a program that is killed halfway
//! through one leaves the value before it whole. A checksum tells a reader which that is.

use std::sync::atomic::{Ordering, fence};

use super::annotations::{Annotation, AnnotationKind, Values};
use super::arena::Backing;
use super::layout::{AnnotationRecord, Head, Offset};
use super::site::NAME_LIMIT;
use super::state::Engine;
use crate::fingerprint::fingerprint;

/// The values of such an annotation. Older libraries leave the checksum 0, and never
/// overwrite.
const SET_NS: usize = 0;
const CHECKSUM: usize = 1;

const LEAST_ROOM: usize = 64;

#[derive(Clone, Copy)]
pub struct Metadata<'a> {
    kind: AnnotationKind,
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Metadata<'a> {
    /// Key and value are each cut to [`NAME_LIMIT`].
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { kind: AnnotationKind::Metadata, key, value: &value[..value.len().min(NAME_LIMIT)] }
    }

    pub fn thread_name(name: &'a [u8]) -> Self {
        Self { kind: AnnotationKind::ThreadName, ..Self::new(b"", name) }
    }

    fn kept_key(&self) -> &[u8] {
        &self.key[..self.key.len().min(NAME_LIMIT)]
    }

    fn room(&self) -> usize {
        self.kept_key().len() + self.value.len().max(LEAST_ROOM).next_power_of_two()
    }

    fn annotations(&self) -> [Annotation<'a>; 2] {
        let subject = |which| (2 * self.room() + which) as u64;
        [0, 1].map(|which| Annotation { kind: self.kind, subject: subject(which), name: self.key })
    }
}

/// False for a text that was being overwritten.
pub(super) fn is_whole(text: &[u8], values: &Values) -> bool {
    values[CHECKSUM] == 0 || values[CHECKSUM] == checksum(text)
}

fn checksum(text: &[u8]) -> u64 {
    fingerprint(text).max(1)
}

impl<B: Backing> Engine<B> {
    /// Declines if the key has never had a value of about this length.
    pub fn try_set_metadata(&mut self, metadata: &Metadata) -> bool {
        let size = size_of::<AnnotationRecord>() + metadata.room();
        let records = metadata.annotations().map(|annotation| {
            let record = self.find_annotation(annotation.key());
            record.filter(|&record| self.arena.get::<Head>(record).size() >= size)
        });
        let [Some(first), Some(second)] = records else { return false };
        let set_ns = |annotation| self.arena.get::<AnnotationRecord>(annotation).values[SET_NS];
        let (older, newer) =
            if set_ns(first) <= set_ns(second) { (first, second) } else { (second, first) };
        self.overwrite(older, metadata, self.now_ns().max(set_ns(newer).saturating_add(1)));
        true
    }

    /// With no room left, counts a loss.
    pub fn set_metadata(&mut self, metadata: &Metadata) {
        for annotation in metadata.annotations() {
            self.push_annotation(&annotation, metadata.room());
        }
        self.try_set_metadata(metadata);
    }

    fn overwrite(&mut self, annotation: Offset, metadata: &Metadata, set_ns: u64) {
        let (key_len, value) = (metadata.kept_key().len(), metadata.value);
        let text = self
            .arena
            .slice_mut(annotation as usize + size_of::<AnnotationRecord>(), key_len + value.len());
        text[key_len..].copy_from_slice(value);
        let (len, checksum) = (text.len() as u32, checksum(text));
        let record = self.arena.at::<AnnotationRecord>(annotation);
        (record.subject, record.len, record.values[CHECKSUM]) = (key_len as u64, len, checksum);
        fence(Ordering::Release);
        record.values[SET_NS] = set_ns;
    }
}
