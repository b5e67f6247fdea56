//! Pausing and resetting.
//!
//! A collector gives the innermost call whatever the kernel counted and the engine did not. So
//! costs cannot just vanish: they move to a node that stands outside the tree.

use std::mem::offset_of;

use ktau_common::slot::Reading;

use super::annotations::{AnnotationKind, Values};
use super::arena::{Backing, Claim, NO_TAIL};
use super::layout::{
    AnnotationRecord, EngineLoss, Entry, EventSumRecord, FunctionRecord, Head, NodeRecord,
    OWN_WORK, Offset, ROOT, RowRecord, SkipRecord, SlowCallRecord, Tag,
};
use super::state::Engine;
use crate::Key;

impl<B: Backing> Engine<B> {
    /// While paused, the driver must charge and advance inside [`Engine::as_paused`].
    pub fn set_paused(&mut self, paused: bool) {
        if let Some(discarded) = self.discarded() {
            self.arena.at::<NodeRecord>(discarded).calls = paused.into();
        }
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.at.discarded != 0 && self.arena.get::<NodeRecord>(self.at.discarded).calls != 0
    }

    /// Forgets all figures. The open calls stay open, as calls that begin now.
    pub fn reset(&mut self) {
        let Some(discarded) = self.discarded() else { return };
        self.arena.at::<NodeRecord>(discarded).entered_ns += 1;
        self.at.charge_log.clear();
        let (mut offset, end) = (ROOT, self.arena.used() as Offset);
        while offset < end {
            let head = *self.arena.get::<Head>(offset);
            self.reset_record(offset, head, discarded);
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
        let mut links = vec![OWN_WORK + offset_of!(NodeRecord, event_sums) as u32];
        while let Some(link) = links.pop() {
            if let offset @ 1.. = *self.arena.get::<Offset>(link) {
                let sum = self.arena.get::<EventSumRecord>(offset);
                visit(Key(sum.entry.key as u32), sum.reading);
                let first = offset + offset_of!(Entry, links) as u32;
                links.extend([first, first + size_of::<Offset>() as u32]);
            }
        }
        self.arena.get::<NodeRecord>(OWN_WORK).user_ns
    }

    fn discarded(&mut self) -> Option<Offset> {
        if self.at.discarded == 0 {
            match self.arena.push(
                Claim::Growing,
                (Tag::Discarded, 0),
                NodeRecord::default(),
                NO_TAIL,
            ) {
                Some(discarded) => self.at.discarded = discarded,
                None => self.count(EngineLoss::Overflowed),
            }
        }
        (self.at.discarded != 0).then_some(self.at.discarded)
    }

    fn reset_record(&mut self, offset: Offset, head: Head, discarded: Offset) {
        if head.is(Tag::Node) && offset != OWN_WORK {
            let node = self.arena.at::<NodeRecord>(offset);
            let user_ns = std::mem::take(&mut node.user_ns);
            (node.calls, node.longest_gap_ns) = (0, 0);
            let discarded = &mut self.arena.at::<NodeRecord>(discarded).user_ns;
            *discarded = discarded.wrapping_add(user_ns);
        } else if head.is(Tag::EventSum) && ![OWN_WORK, discarded].contains(&head.owner) {
            let sum = self.arena.at::<EventSumRecord>(offset);
            let (key, reading) = (Key(sum.entry.key as u32), std::mem::take(&mut sum.reading));
            self.arena.make_headroom();
            let before = self.at;
            self.as_paused(|charger| charger.charge(key, reading));
            self.at = before;
        } else if head.is(Tag::Function) {
            let notable_ns = if self.at.charge_log.is_on() { 0 } else { u64::MAX };
            let function = self.arena.at::<FunctionRecord>(offset);
            (function.shortest_ns, function.longest_ns) = (u64::MAX, 0);
            (function.notable_ns, function.unwound) = (notable_ns, 0);
            function.last_bucket = u64::MAX;
        } else if head.is(Tag::Scratch) && head.owner == SkipRecord::OWNER {
            self.arena.at::<SkipRecord>(offset).calls = 0;
        } else if head.is(Tag::Row) {
            self.arena.at::<RowRecord>(offset).counts.fill(0);
        } else if head.is(Tag::SlowCall) {
            let call = self.arena.at::<SlowCallRecord>(offset);
            (call.node, call.duration_ns) = (0, 0);
        } else if head.is(Tag::Annotation) {
            let annotation = self.arena.at::<AnnotationRecord>(offset);
            let figures = [
                AnnotationKind::UserEvent,
                AnnotationKind::AllocationSite,
                AnnotationKind::Figures,
            ];
            let is_of_mpi = annotation.kind == AnnotationKind::Private as u32
                && annotation.len > 0
                && super::mpi::Row::has_figures(annotation.subject);
            if is_of_mpi || figures.map(|kind| kind as u32).contains(&annotation.kind) {
                annotation.values = Values::default();
            }
        }
    }
}
