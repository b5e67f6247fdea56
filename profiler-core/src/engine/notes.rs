//! What a program says besides its starts and stops: events, metadata, errors and allocations.
//!
//! Each is a [`NoteRecord`], found by its topic, subject and name. Only making one can be slow.

use std::mem::offset_of;

use super::arena::Claim;
use super::layout::{Entry, Header, NoteRecord, Offset, Tag};
use super::site::{self, NAME_LIMIT};
use super::{Backing, Engine, Loss};

/// Decides what a note's subject, name and values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Topic {
    /// The values are the count, and the bits of the minimum, maximum, sum and sum of squares.
    UserEvent = 1,
    /// A [`Fact`](super::Fact). The name is a key of `subject` bytes and then its value.
    Metadata,
    /// A fact without a key.
    ThreadName,
    /// The name is a file and the subject a line. The values are a count and bytes.
    AllocationSite,
    /// The subject is a function's key. See [`figure`] for the values.
    Figures,
    /// The name is a sentence for the reader.
    Warning,
    /// The driver's own, which readers skip.
    Private,
}

impl Topic {
    pub(super) fn from_number(number: u32) -> Option<Self> {
        use Topic::{AllocationSite, Figures, Metadata, Private, ThreadName, UserEvent, Warning};
        let all = [UserEvent, Metadata, ThreadName, AllocationSite, Figures, Warning, Private];
        all.into_iter().find(|&topic| topic as u32 == number)
    }
}

/// The values of [`Topic::Figures`].
pub mod figure {
    pub const ERRORS: usize = 0;
    pub const POLLS: usize = 1;
    pub const SUSPENDED_NS: usize = 2;
    /// Tells the call that failed last from the others, so that it counts once.
    pub const LAST_FAILED: usize = 3;
}

pub type Values = [u64; 5];

/// Names a note.
#[derive(Clone, Copy)]
pub struct Note<'a> {
    pub topic: Topic,
    pub subject: u64,
    /// It is cut to [`NAME_LIMIT`].
    pub name: &'a [u8],
}

/// A note that exists.
#[derive(Clone, Copy)]
pub struct NoteId(pub(super) Offset);

impl<'a> Note<'a> {
    pub fn named(topic: Topic, name: &'a [u8]) -> Self {
        Self { topic, subject: 0, name }
    }

    pub fn about(topic: Topic, subject: u64) -> Self {
        Self { topic, subject, name: b"" }
    }

    #[inline]
    fn key(&self) -> u64 {
        let seed = self.subject ^ (self.topic as u64) << 56;
        if self.name.is_empty() { seed } else { site::hash(seed, self.name) }
    }
}

/// Adds a sample to the values of a [`Topic::UserEvent`].
pub fn add_sample(values: &mut Values, value: f64) {
    let mut event = user_event(String::new(), *values);
    event.merge(&crate::profile::UserEvent::of_value(String::new(), value));
    let [min, max, sum, squares] =
        [event.min, event.max, event.sum, event.sum_of_squares].map(f64::to_bits);
    *values = [event.count, min, max, sum, squares];
}

pub(super) fn user_event(name: String, [count, rest @ ..]: Values) -> crate::profile::UserEvent {
    let [min, max, sum, sum_of_squares] = rest.map(f64::from_bits);
    crate::profile::UserEvent { name, count, min, max, sum, sum_of_squares }
}

impl<B: Backing> Engine<B> {
    #[inline]
    pub fn find_note(&self, note: &Note) -> Option<NoteId> {
        self.arena.find(offset_of!(Header, texts) as u32, note.key()).ok().map(NoteId)
    }

    /// Finds the note or makes it, with zeros for values. With no room left, counts a loss.
    pub fn make_note(&mut self, note: &Note) -> Option<NoteId> {
        self.make_note_with_room(note, 0)
    }

    /// The name may later grow to `room` bytes.
    pub(super) fn make_note_with_room(&mut self, note: &Note, room: usize) -> Option<NoteId> {
        let key = note.key();
        let link = match self.arena.find(offset_of!(Header, texts) as u32, key) {
            Ok(known) => return Some(NoteId(known)),
            Err(link) => link,
        };
        let name = &note.name[..note.name.len().min(NAME_LIMIT)];
        let record = NoteRecord {
            entry: Entry { key, ..Entry::default() },
            topic: note.topic as u32,
            len: name.len() as u32,
            subject: note.subject,
            values: Values::default(),
        };
        let made = self.arena.push(
            Claim::Growing,
            (Tag::Note, 0),
            record,
            (&[name], room.max(name.len())),
        );
        match made {
            Some(offset) => *self.arena.at(link) = offset,
            None => self.count(Loss::Overflowed),
        }
        made.map(NoteId)
    }

    #[inline]
    pub fn note_values(&mut self, id: NoteId) -> &mut Values {
        &mut self.arena.at::<NoteRecord>(id.0).values
    }
}
