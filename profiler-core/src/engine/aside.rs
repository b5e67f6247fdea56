//! Pausing and resetting.
//!
//! A collector gives the innermost call whatever the kernel counted and the engine did not. So
//! costs cannot just vanish: they move to a node that stands outside the tree.

use std::mem::offset_of;

use ktau_common::slot::Reading;

use super::arena::Claim;
use super::layout::{
    Entry, FunctionRecord, Head, NodeRecord, NoteRecord, Offset, RowRecord, SlowCallRecord, Tag,
    TallyRecord,
};
use super::notes::{Topic, Values};
use super::slowest::Journal;
use super::{Backing, Engine, Loss, NO_TAIL, OWN_WORK, ROOT};
use crate::Key;

impl<B: Backing> Engine<B> {
    /// While paused, the driver must charge and advance inside [`Engine::as_paused`].
    pub fn set_paused(&mut self, paused: bool) {
        if let Some(aside) = self.aside() {
            self.arena.at::<NodeRecord>(aside).calls = paused.into();
        }
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.at.aside != 0 && self.arena.get::<NodeRecord>(self.at.aside).calls != 0
    }

    /// Whatever `catch_up` charges and advances is part of no call.
    pub fn as_paused(&mut self, catch_up: impl FnOnce(&mut Self)) {
        self.as_own_work(|engine| {
            (engine.at.current, engine.at.journal) = (engine.at.aside, Journal::default());
            catch_up(engine);
        });
    }

    /// Forgets all figures. The open calls stay open, as calls that begin now.
    pub fn reset(&mut self) {
        let Some(aside) = self.aside() else { return };
        self.at.journal.clear();
        let (mut offset, end) = (ROOT, self.arena.used() as Offset);
        while offset < end {
            let head = *self.arena.get::<Head>(offset);
            self.reset_record(offset, head, aside);
            offset += head.size() as Offset;
        }
        let overflowing = self.at.overflow_depth > 0;
        let mut node = if overflowing { self.at.overflow_caller } else { self.at.current };
        while node != ROOT {
            let open = self.arena.at::<NodeRecord>(node);
            (open.calls, open.entered_ns) = (1, self.at.boundary_ns);
            node = open.entry.head.owner;
        }
    }

    /// The user time of ktau's own work, and the kernel events that were charged to it.
    pub fn own_work(&self, mut visit: impl FnMut(Key, Reading)) -> u64 {
        let mut links = vec![OWN_WORK + offset_of!(NodeRecord, tallies) as u32];
        while let Some(link) = links.pop() {
            if let offset @ 1.. = *self.arena.get::<Offset>(link) {
                let tally = self.arena.get::<TallyRecord>(offset);
                visit(Key(tally.entry.key as u32), tally.reading);
                let first = offset + offset_of!(Entry, links) as u32;
                links.extend([first, first + size_of::<Offset>() as u32]);
            }
        }
        self.arena.get::<NodeRecord>(OWN_WORK).user_ns
    }

    fn aside(&mut self) -> Option<Offset> {
        if self.at.aside == 0 {
            match self.arena.push(Claim::Growing, (Tag::Aside, 0), NodeRecord::default(), NO_TAIL) {
                Some(aside) => self.at.aside = aside,
                None => self.count(Loss::Overflowed),
            }
        }
        (self.at.aside != 0).then_some(self.at.aside)
    }

    fn reset_record(&mut self, offset: Offset, head: Head, aside: Offset) {
        if head.is(Tag::Node) && offset != OWN_WORK {
            let node = self.arena.at::<NodeRecord>(offset);
            let user_ns = std::mem::take(&mut node.user_ns);
            (node.calls, node.longest_gap_ns) = (0, 0);
            let set_aside = &mut self.arena.at::<NodeRecord>(aside).user_ns;
            *set_aside = set_aside.wrapping_add(user_ns);
        } else if head.is(Tag::Tally) && ![OWN_WORK, aside].contains(&head.owner) {
            let tally = self.arena.at::<TallyRecord>(offset);
            let (key, reading) = (Key(tally.entry.key as u32), std::mem::take(&mut tally.reading));
            self.arena.make_headroom();
            let before = self.at;
            self.as_paused(|engine| engine.charge(key, reading));
            self.at = before;
        } else if head.is(Tag::Function) {
            let notable_ns = if self.at.journal.is_on() { 0 } else { u64::MAX };
            let function = self.arena.at::<FunctionRecord>(offset);
            (function.shortest_ns, function.longest_ns) = (u64::MAX, 0);
            (function.notable_ns, function.unwound) = (notable_ns, 0);
            function.last_bucket = u64::MAX;
        } else if head.is(Tag::Row) {
            self.arena.at::<RowRecord>(offset).counts.fill(0);
        } else if head.is(Tag::SlowCall) {
            let call = self.arena.at::<SlowCallRecord>(offset);
            (call.node, call.duration_ns) = (0, 0);
        } else if head.is(Tag::Note) {
            let note = self.arena.at::<NoteRecord>(offset);
            let figures = [Topic::UserEvent, Topic::AllocationSite, Topic::Figures];
            if figures.map(|topic| topic as u32).contains(&note.topic) {
                note.values = Values::default();
            }
        }
    }
}
