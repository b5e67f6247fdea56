//! What a program says besides its starts and stops: events, metadata, errors and allocations.
//!
//! Each is an [`AnnotationRecord`], found by its kind, subject and name. Only making one can be
//! slow.

use std::mem::offset_of;

use ktau_common::stack::mix;

use super::arena::{Backing, Claim};
pub use super::layout::Values;
use super::layout::{AnnotationRecord, EngineLoss, Entry, Head, Header, Offset, Tag};
use super::site::{self, NAME_LIMIT};
use super::state::Engine;
use crate::model::profile::UserEvent;

/// Decides what an annotation's subject, name and values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum AnnotationKind {
    /// The values are the count, and the bits of the minimum, maximum, sum and sum of squares.
    UserEvent = 1,
    /// [`Metadata`](super::Metadata). The name is a key of `subject` bytes and then its value.
    Metadata,
    /// Metadata without a key.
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

impl AnnotationKind {
    pub(super) fn from_number(number: u32) -> Option<Self> {
        use AnnotationKind::{
            AllocationSite, Figures, Metadata, Private, ThreadName, UserEvent, Warning,
        };
        let all = [UserEvent, Metadata, ThreadName, AllocationSite, Figures, Warning, Private];
        all.into_iter().find(|&kind| kind as u32 == number)
    }
}

/// The values of [`AnnotationKind::Figures`].
pub mod figure {
    pub const ERRORS: usize = 0;
    pub const POLLS: usize = 1;
    pub const SUSPENDED_NS: usize = 2;
    /// Tells the call that failed last from the others, so that it counts once.
    pub const LAST_FAILED: usize = 3;
}

/// Names an annotation.
#[derive(Clone, Copy)]
pub struct Annotation<'a> {
    pub kind: AnnotationKind,
    pub subject: u64,
    /// It is cut to [`NAME_LIMIT`].
    pub name: &'a [u8],
}

/// A hash of an [`Annotation`].
#[derive(Clone, Copy)]
pub struct AnnotationKey(u64);

/// Where one engine keeps the annotations that were last asked for, which saves hashing their names.
#[derive(Default)]
pub struct RecentAnnotations([(u64, Offset); 32]);

impl<'a> Annotation<'a> {
    pub fn named(kind: AnnotationKind, name: &'a [u8]) -> Self {
        Self { kind, subject: 0, name }
    }

    pub fn about(kind: AnnotationKind, subject: u64) -> Self {
        Self { kind, subject, name: b"" }
    }

    #[inline]
    pub fn key(&self) -> AnnotationKey {
        let seed = self.subject ^ (self.kind as u64) << 56;
        AnnotationKey(if self.name.is_empty() { seed } else { site::hash(seed, self.name) })
    }
}

/// Adds a sample to the values of a [`AnnotationKind::UserEvent`].
pub fn add_sample(values: &mut Values, value: f64) {
    let mut event = user_event(String::new(), *values);
    event.merge(&UserEvent::of_value(String::new(), value));
    let [min, max, sum, squares] =
        [event.min, event.max, event.sum, event.sum_of_squares].map(f64::to_bits);
    *values = [event.count, min, max, sum, squares];
}

pub(super) fn user_event(name: String, [count, rest @ ..]: Values) -> UserEvent {
    let [min, max, sum, sum_of_squares] = rest.map(f64::from_bits);
    UserEvent { name, count, min, max, sum, sum_of_squares }
}

impl<B: Backing> Engine<B> {
    /// `None` until the annotation has been [added](Engine::add_annotation).
    #[inline]
    pub fn annotation_values(&mut self, annotation: &Annotation) -> Option<&mut Values> {
        self.values_of_key(annotation.key())
    }

    /// Like [`Engine::annotation_values`]. `name_key` must differ wherever the name or the kind does.
    #[inline]
    pub fn recent_values(
        &mut self,
        recent: &mut RecentAnnotations,
        name_key: u64,
        annotation: &Annotation,
    ) -> Option<&mut Values> {
        let id = mix(name_key, annotation.subject) | 1;
        let (known, record) = &mut recent.0[(id >> 59) as usize];
        if *known != id {
            (*known, *record) = (id, self.find_annotation(annotation.key())?);
        }
        Some(&mut self.arena.at::<AnnotationRecord>(*record).values)
    }

    /// For an annotation whose name lies in the engine's own memory.
    #[inline]
    pub fn values_of_key(&mut self, key: AnnotationKey) -> Option<&mut Values> {
        let record = self.find_annotation(key)?;
        Some(&mut self.arena.at::<AnnotationRecord>(record).values)
    }

    /// Finds the annotation or makes it, with zeros for values. With no room left, counts a loss.
    pub fn add_annotation(&mut self, annotation: &Annotation) -> Option<&mut Values> {
        self.push_annotation(annotation, 0);
        self.annotation_values(annotation)
    }

    #[inline]
    pub(super) fn find_annotation(&self, AnnotationKey(key): AnnotationKey) -> Option<Offset> {
        let record = self.arena.find(offset_of!(Header, texts) as u32, key).ok()?;
        // Warnings share the tree.
        self.arena.get::<Head>(record).is(Tag::Annotation).then_some(record)
    }

    /// Makes the annotation if it is new. Its name may later grow to `room` bytes.
    pub(super) fn push_annotation(&mut self, annotation: &Annotation, room: usize) {
        let AnnotationKey(key) = annotation.key();
        let Err(link) = self.arena.find(offset_of!(Header, texts) as u32, key) else { return };
        let name = &annotation.name[..annotation.name.len().min(NAME_LIMIT)];
        let record = AnnotationRecord {
            entry: Entry { key, ..Entry::default() },
            kind: annotation.kind as u32,
            len: name.len() as u32,
            subject: annotation.subject,
            values: Values::default(),
        };
        let made = self.arena.push(
            Claim::Growing,
            (Tag::Annotation, 0),
            record,
            (&[name], room.max(name.len())),
        );
        match made {
            Some(offset) => *self.arena.at(link) = offset,
            None => self.count(EngineLoss::Overflowed),
        }
    }
}
