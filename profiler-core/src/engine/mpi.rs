//! How the figures of [`Mpi`](crate::model::mpi::Mpi) lie in an engine's memory.
//!
//! They are private annotations, since the first release takes an unknown kind for damage. Each has
//! a name, which the driver's other private ones lack, and a [`Row`] in its subject.

use std::collections::HashMap;

use ktau_common::stack::mix;

use super::annotations::{Annotation, AnnotationKind, Values};
use crate::model::cost::{Amount, Cost};
use crate::model::event::EventId;
use crate::model::mpi::{CollectiveSite, Members, Messages, MpiBuilder, Sizes, Traffic};
use crate::{Key, text};

/// Stands for a peer of `None`.
pub const NO_PEER: u32 = u32::MAX;

const ROW_SHIFT: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Row {
    /// The values are the rank and the size.
    World = 1,
    /// The name is a function, and the detail its [`message_detail`]. The values are calls, and
    /// then messages and bytes, first sent and then received.
    Messages,
    /// The name is a [`SiteId`], the site's name, a NUL and its file. The detail is 1 if it
    /// synchronizes.
    SiteName,
    /// The name is a [`SiteId`]. The values are calls, the time inside and the time before.
    Site,
    /// The name is a [`SiteId`] and the detail a kernel event's key. The value is its time before.
    SiteEvent,
    /// The detail is the index of an event counter, and the value its time when last looked at.
    Baseline,
}

/// A site's key and its [`Members`].
pub type SiteId = [u8; 20];

pub fn site_id(key: u64, Members { first, last, size }: Members) -> SiteId {
    let mut id = SiteId::default();
    id[..8].copy_from_slice(&key.to_le_bytes());
    for (place, number) in id[8..].chunks_exact_mut(4).zip([first, last, size]) {
        place.copy_from_slice(&number.to_le_bytes());
    }
    id
}

/// A hash of it.
#[inline]
pub fn key_of(id: &SiteId) -> u64 {
    id.as_chunks().0.iter().fold(0, |hash, &part| mix(hash, u32::from_le_bytes(part).into()))
}

fn members_of(id: &SiteId) -> Members {
    let number = |at: usize| u32::from_le_bytes([id[at], id[at + 1], id[at + 2], id[at + 3]]);
    Members { first: number(8), last: number(12), size: number(16) }
}

pub fn message_detail(peer: u32, bucket: u8) -> u64 {
    u64::from(bucket) << 32 | u64::from(peer)
}

impl Row {
    /// `name` must not be empty.
    #[inline]
    pub fn annotation(self, detail: u64, name: &[u8]) -> Annotation<'_> {
        let subject = (self as u64) << ROW_SHIFT | detail;
        Annotation { kind: AnnotationKind::Private, subject, name }
    }

    fn of(subject: u64) -> Option<Self> {
        let all = [Self::World, Self::Messages, Self::SiteName, Self::Site, Self::SiteEvent];
        all.into_iter().find(|&row| row as u64 == subject >> ROW_SHIFT)
    }

    /// Whether a reset clears the named private annotation with this subject.
    pub(super) fn has_figures(subject: u64) -> bool {
        matches!(Self::of(subject), Some(Self::Messages | Self::Site | Self::SiteEvent))
    }
}

/// What was read of one engine.
#[derive(Clone, Debug, Default)]
pub(super) struct RecordedMpi {
    world: Option<(u32, u32)>,
    messages: Vec<(Messages, u8)>,
    /// Each with the wall time before it.
    sites: HashMap<SiteId, (CollectiveSite, u64)>,
}

impl RecordedMpi {
    /// Takes a private annotation that has a name. `None` if it is damaged.
    pub fn read(
        &mut self,
        (subject, name, values): (u64, &[u8], Values),
        event: impl FnOnce(Key) -> Option<EventId>,
    ) -> Option<()> {
        let Some(row) = Row::of(subject) else { return Some(()) };
        let detail = subject as u32;
        match row {
            Row::World => self.world = Some((values[0] as u32, values[1] as u32)),
            Row::Messages => {
                let messages = Messages {
                    function: text::from_bytes(name),
                    peer: Some(detail).filter(|&peer| peer != NO_PEER),
                    calls: values[0],
                    sent: Traffic { messages: values[1], bytes: values[2] },
                    received: Traffic { messages: values[3], bytes: values[4] },
                };
                self.messages.push((messages, (subject >> 32) as u8));
            }
            Row::SiteName => {
                let (id, texts) = name.split_first_chunk()?;
                let mut texts = texts.splitn(2, |&byte| byte == 0).map(text::from_bytes);
                let (site, _) = self.sites.entry(*id).or_default();
                (site.name, site.file) = (texts.next()?, texts.next().unwrap_or_default());
                (site.members, site.synchronizes) = (members_of(id), detail == 1);
            }
            Row::Site => {
                let (site, before_ns) = self.sites.entry(*name.first_chunk()?).or_default();
                (site.calls, site.inside_ns, *before_ns) = (values[0], values[1], values[2]);
            }
            Row::SiteEvent => {
                let (site, _) = self.sites.entry(*name.first_chunk()?).or_default();
                let amount = Amount { calls: 0, time_ns: values[0], exclusive_ns: values[0] };
                site.before.add_event(event(Key(detail))?, amount);
            }
            Row::Baseline => {}
        }
        Some(())
    }

    pub fn add_to(&self, sum: &mut Option<MpiBuilder>) {
        if self.world.is_none() && self.messages.is_empty() && self.sites.is_empty() {
            return;
        }
        let sum = sum.get_or_insert_default();
        sum.world = self.world.filter(|&(rank, size)| rank < size).or(sum.world);
        for (messages, bucket) in &self.messages {
            let (sent, received) = (messages.sent.messages, messages.received.messages);
            if messages.calls > 0 || sent > 0 || received > 0 {
                sum.add_messages(messages);
            }
            if sent > 0 || received > 0 {
                let function = messages.function.clone();
                sum.add_sizes(&Sizes { function, bucket: *bucket, sent, received });
            }
        }
        for (site, before_ns) in self.sites.values() {
            if site.calls > 0 && !site.name.is_empty() {
                let mut before: Cost = site.before.clone();
                before.set_wall_ns(*before_ns);
                sum.add_collective(&CollectiveSite { before, ..site.clone() });
            }
        }
    }
}
