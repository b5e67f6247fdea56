//! Keeps each function's slowest calls with all that they cost.
//!
//! Copying the counters at every start would be too costly. Instead a log lists what was
//! charged after which boundary, and the rare call that turns out slow adds up the log's tail.
//! When the log fills, the entries that no open call can tell apart are merged.

use std::sync::atomic::{Ordering, fence};

use super::arena::{Backing, Claim, NO_TAIL};
use super::charge_log::{HEADROOM, add};
use super::layout::{
    Charge, EngineLoss, FunctionRecord, Head, NodeRecord, Offset, ROOT, SlowCallRecord, Tag,
};
use super::state::Engine;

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
        let entries = &mut self.at.charge_log.entries(&mut self.arena)[..end];
        let earlier = entries.partition_point(|entry| entry.at_ns < entered_ns);
        (earlier, earlier + merge_to_end(&mut entries[earlier..], entered_ns))
    }

    pub(super) fn compact_charge_log(&mut self) {
        let len = self.at.charge_log.len as usize;
        let (mut unread, mut kept) = (len, len);
        let overflowing = self.at.overflow_depth > 0;
        let mut node = if overflowing { self.at.overflow_caller } else { self.at.current };
        while node != ROOT && unread > 0 {
            let (earlier, merged) = self.merge_entries_of(node, unread);
            kept -= unread - merged;
            self.at.charge_log.entries(&mut self.arena).copy_within(merged..unread, kept);
            unread = earlier;
            node = self.arena.get::<Head>(node).owner;
        }
        self.at.charge_log.entries(&mut self.arena).copy_within(kept.., 0);
        self.at.charge_log.len = (len - kept) as u32;
        let charge_log = self.at.charge_log;
        if 2 * charge_log.len + HEADROOM > charge_log.capacity {
            self.at.charge_log =
                charge_log.moved(&mut self.arena, 2 * charge_log.capacity).unwrap_or(charge_log);
        }
    }

    /// Keeps the innermost call, in place of the fastest kept one if there are enough.
    pub(super) fn keep_slow_call(&mut self, function: Offset, duration_ns: u64) {
        let (node, len) = (self.at.current, self.at.charge_log.len as usize);
        let (earlier, merged) = self.merge_entries_of(node, len);
        self.at.charge_log.entries(&mut self.arena).copy_within(merged.., earlier);
        let charges = len - merged;
        self.at.charge_log.len = (earlier + charges) as u32;

        let Some(record) = self.record_for(function, charges) else {
            self.arena.at::<FunctionRecord>(function).notable_ns = duration_ns;
            return self.count(EngineLoss::Overflowed);
        };
        self.arena.at::<SlowCallRecord>(record).node = 0;
        fence(Ordering::Release);
        for index in 0..charges {
            let place = record as usize + size_of::<SlowCallRecord>() + index * size_of::<Charge>();
            *self.arena.at::<Charge>(place as Offset) =
                *self.arena.get(self.at.charge_log.place((earlier + index) as u32));
        }
        let started_ns = self.at.charged_ns.saturating_sub(duration_ns);
        let call = self.arena.at::<SlowCallRecord>(record);
        (call.started_ns, call.duration_ns, call.len) = (started_ns, duration_ns, charges as u64);
        fence(Ordering::Release);
        call.node = node;

        if let (count, Some((_, fastest))) = self.kept_calls(function)
            && count >= self.at.charge_log.keep
        {
            let fastest_ns = self.arena.get::<SlowCallRecord>(fastest).duration_ns;
            self.arena.at::<FunctionRecord>(function).notable_ns = fastest_ns;
        }
    }

    /// A listed record with room for `charges`.
    fn record_for(&mut self, function: Offset, charges: usize) -> Option<Offset> {
        let size = size_of::<SlowCallRecord>() + charges * size_of::<Charge>();
        let (count, fastest) = self.kept_calls(function);
        let replaced = fastest.filter(|_| count >= self.at.charge_log.keep);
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
