//! Keeps each function's slowest calls with all that they cost.
//!
//! Copying the counters at every start would be too dear. Instead a journal lists what was charged
//! after which boundary, and the rare call that turns out slow adds up the journal's tail. When the
//! journal fills, the entries that no open call can tell apart are merged.

use std::sync::atomic::{Ordering, compiler_fence};

use ktau_common::slot::{CELLS, Reading};

use super::arena::{Arena, Backing, Claim};
use super::layout::{Charge, FunctionRecord, Head, NodeRecord, Offset, SlowCallRecord, Tag};
use super::{Engine, Loss, NO_TAIL, ROOT, add};
use crate::Key;

/// A boundary can add every cell, and again if the scan is interrupted.
const HEADROOM: u32 = 2 * CELLS as u32;

#[derive(Clone, Copy, Default)]
pub(super) struct Journal {
    /// How many calls to keep for each function.
    keep: u32,
    first: Offset,
    len: u32,
    /// 0 while no calls are kept.
    capacity: u32,
}

impl Journal {
    pub fn new<B: Backing>(arena: &mut Arena<B>, keep: u32) -> Option<Self> {
        match keep {
            0 => Some(Self::default()),
            _ => Self { keep, ..Self::default() }.moved(arena, 2 * HEADROOM),
        }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.keep != 0
    }

    #[inline(always)]
    pub fn is_nearly_full(&self) -> bool {
        self.is_on() && self.len + HEADROOM > self.capacity
    }

    #[inline(always)]
    pub fn append<B: Backing>(
        &mut self,
        arena: &mut Arena<B>,
        at_ns: u64,
        key: Key,
        reading: Reading,
    ) {
        if self.len == self.capacity {
            return arena.header().losses[Loss::Overflowed as usize] += 1;
        }
        *arena.at(self.place(self.len)) = Charge { at_ns, key: key.0.into(), reading };
        self.len += 1;
    }

    #[inline(always)]
    fn place(&self, index: u32) -> Offset {
        self.first + index * size_of::<Charge>() as u32
    }

    fn entries<'a, B: Backing>(&self, arena: &'a mut Arena<B>) -> &'a mut [Charge] {
        arena.slice_mut(self.first as usize, self.len as usize)
    }

    fn moved<B: Backing>(self, arena: &mut Arena<B>, capacity: u32) -> Option<Self> {
        let tail = (NO_TAIL.0, capacity as usize * size_of::<Charge>());
        let record = arena.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), tail)?;
        let moved = Self { first: record + size_of::<Head>() as u32, capacity, ..self };
        for index in 0..self.len {
            *arena.at::<Charge>(moved.place(index)) = *arena.get(self.place(index));
        }
        Some(moved)
    }
}

/// Merges the entries of one key, moves the result to the end, and returns where it starts.
fn merge_to_end(entries: &mut [Charge], at_ns: u64) -> usize {
    let mut start = entries.len();
    for index in (0..entries.len()).rev() {
        let entry = entries[index];
        match entries[start..].iter_mut().find(|merged| merged.key == entry.key) {
            Some(merged) => add(&mut merged.reading, entry.reading),
            None => {
                start -= 1;
                entries[start] = Charge { at_ns, ..entry };
            }
        }
    }
    start
}

impl<B: Backing> Engine<B> {
    /// Merges the entries of the call at `node` among the first `end`. Returns how many earlier
    /// entries there are, and where the merged ones now start.
    fn merge_entries_of(&mut self, node: Offset, end: usize) -> (usize, usize) {
        let entered_ns = self.arena.get::<NodeRecord>(node).entered_ns;
        let entries = &mut self.at.journal.entries(&mut self.arena)[..end];
        let earlier = entries.partition_point(|entry| entry.at_ns < entered_ns);
        (earlier, earlier + merge_to_end(&mut entries[earlier..], entered_ns))
    }

    pub(super) fn compact_journal(&mut self) {
        let len = self.at.journal.len as usize;
        let (mut unread, mut kept) = (len, len);
        let overflowing = self.at.overflow_depth > 0;
        let mut node = if overflowing { self.at.overflow_caller } else { self.at.current };
        while node != ROOT && unread > 0 {
            let (earlier, merged) = self.merge_entries_of(node, unread);
            kept -= unread - merged;
            self.at.journal.entries(&mut self.arena).copy_within(merged..unread, kept);
            unread = earlier;
            node = self.arena.get::<Head>(node).owner;
        }
        self.at.journal.entries(&mut self.arena).copy_within(kept.., 0);
        self.at.journal.len = (len - kept) as u32;
        let journal = self.at.journal;
        if 2 * journal.len + HEADROOM > journal.capacity {
            self.at.journal =
                journal.moved(&mut self.arena, 2 * journal.capacity).unwrap_or(journal);
        }
    }

    /// Keeps the innermost call, in place of the fastest kept one if there are enough.
    pub(super) fn keep_slow_call(&mut self, function: Offset, duration_ns: u64) {
        let (node, len) = (self.at.current, self.at.journal.len as usize);
        let (earlier, merged) = self.merge_entries_of(node, len);
        self.at.journal.entries(&mut self.arena).copy_within(merged.., earlier);
        let charges = len - merged;
        self.at.journal.len = (earlier + charges) as u32;

        let Some(record) = self.record_for(function, charges) else {
            self.arena.at::<FunctionRecord>(function).notable_ns = duration_ns;
            return self.count(Loss::Overflowed);
        };
        self.arena.at::<SlowCallRecord>(record).node = 0;
        compiler_fence(Ordering::Release);
        for index in 0..charges {
            let place = record as usize + size_of::<SlowCallRecord>() + index * size_of::<Charge>();
            *self.arena.at::<Charge>(place as Offset) =
                *self.arena.get(self.at.journal.place((earlier + index) as u32));
        }
        let started_ns = self.at.charged_ns.saturating_sub(duration_ns);
        let call = self.arena.at::<SlowCallRecord>(record);
        (call.started_ns, call.duration_ns, call.len) = (started_ns, duration_ns, charges as u64);
        compiler_fence(Ordering::Release);
        call.node = node;

        if let (count, Some((_, fastest))) = self.kept_calls(function)
            && count >= self.at.journal.keep
        {
            let fastest_ns = self.arena.get::<SlowCallRecord>(fastest).duration_ns;
            self.arena.at::<FunctionRecord>(function).notable_ns = fastest_ns;
        }
    }

    /// A listed record with room for `charges`.
    fn record_for(&mut self, function: Offset, charges: usize) -> Option<Offset> {
        let size = size_of::<SlowCallRecord>() + charges * size_of::<Charge>();
        let (count, fastest) = self.kept_calls(function);
        let replaced = fastest.filter(|_| count >= self.at.journal.keep);
        if let Some((_, record)) = replaced
            && self.arena.get::<Head>(record).size() >= size
        {
            return Some(record);
        }
        // Doubling bounds what outgrown records waste.
        let tail = (NO_TAIL.0, charges.max(4).next_power_of_two() * size_of::<Charge>());
        let owner = (Tag::SlowCall, function);
        let record = self.arena.push(Claim::Growing, owner, SlowCallRecord::default(), tail)?;
        let first = function + std::mem::offset_of!(FunctionRecord, slowest) as u32;
        let (link, next) = match replaced {
            Some((link, outgrown)) => {
                let outgrown = self.arena.at::<SlowCallRecord>(outgrown);
                outgrown.node = 0;
                (link, outgrown.next)
            }
            None => (first, *self.arena.get(first)),
        };
        self.arena.at::<SlowCallRecord>(record).next = next;
        *self.arena.at(link) = record;
        Some(record)
    }

    /// How many calls are kept, and the fastest of them with the link that leads to it.
    fn kept_calls(&self, function: Offset) -> (u32, Option<(Offset, Offset)>) {
        let mut link = function + std::mem::offset_of!(FunctionRecord, slowest) as u32;
        let (mut count, mut fastest, mut fastest_ns) = (0, None, u64::MAX);
        while let record @ 1.. = *self.arena.get::<Offset>(link) {
            let duration_ns = self.arena.get::<SlowCallRecord>(record).duration_ns;
            if duration_ns <= fastest_ns {
                (fastest, fastest_ns) = (Some((link, record)), duration_ns);
            }
            count += 1;
            link = record + std::mem::offset_of!(SlowCallRecord, next) as u32;
        }
        (count, fastest)
    }
}
