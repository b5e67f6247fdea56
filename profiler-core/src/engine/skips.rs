//! The calls that a driver chose not to record. They are counted, and their stops are no strays.
//!
//! Skipping reads no clock and leaves the engine where it stands. It only takes the key away from
//! the caller's node, so that no quick stop can end the caller with a skipped call still open.

use super::arena::{Backing, Claim, NO_TAIL};
use super::layout::{Entry, NO_KEY, Offset, SkipRecord, SkippedCall, Tag};
use super::site::{Site, Stop};
use super::state::{Engine, Skips};

/// With this many trees, most searches end at a root.
const BUCKETS: u32 = 1024;
const FIRST_STACK_BYTES: u32 = 64 * CALL_BYTES;
const CALL_BYTES: u32 = size_of::<SkippedCall>() as u32;

impl<B: Backing> Engine<B> {
    /// Opens a call of a function that is excluded or throttled, and counts it.
    #[inline(always)]
    pub fn try_skip(&mut self, key: u64) -> bool {
        let Some(offset) = self.skip_record(key) else { return false };
        // SAFETY: the trees hold skip records alone.
        let record = unsafe { self.arena.at_unchecked::<SkipRecord>(offset) };
        if record.is_left_out == 0 || self.at.skips.top == self.at.skips.end {
            return false;
        }
        record.calls += 1;
        self.push_skipped_call(offset)
    }

    /// Counts a call of a function that is excluded or throttled, for a driver that will not stop it.
    #[inline(always)]
    pub fn try_count_skip(&mut self, key: u64) -> bool {
        let Some(offset) = self.skip_record(key) else { return false };
        // SAFETY: the trees hold skip records alone.
        let record = unsafe { self.arena.at_unchecked::<SkipRecord>(offset) };
        record.calls += record.is_left_out;
        record.is_left_out != 0
    }

    /// Opens a call that begins while recording is paused or off. It declines until there has been
    /// [room made](Engine::make_room_to_skip) for the site.
    pub fn try_skip_uncounted(&mut self, key: u64) -> bool {
        self.skip_record(key).is_some_and(|record| self.push_skipped_call(record))
    }

    /// Ends the innermost call, if it is a skipped one of the site with this key.
    #[inline(always)]
    pub fn try_end_skip(&mut self, key: u64) -> bool {
        let Some(call) = self.innermost_skip() else { return false };
        // SAFETY: a skipped call names its record.
        let is_meant = unsafe { self.arena.get_unchecked::<Entry>(call.record) }.key == key;
        if is_meant {
            self.pop_skipped_call(call);
        }
        is_meant
    }

    /// Ends the skipped call that `stop` means, if one lies inside the innermost recorded call, and
    /// those that were left open inside it.
    pub fn try_leave_skipped(&mut self, stop: Stop) -> bool {
        if !self.is_in_skipped_call() {
            return false;
        }
        let key = stop.key();
        let is_meant = |call: &SkippedCall| {
            let record = self.arena.get::<SkipRecord>(call.record);
            let known = if let Stop::Name(_) = stop { record.name_key } else { record.entry.key };
            key.is_none_or(|key| key == known)
        };
        let calls = self.skipped_calls().iter().rev();
        let mut inside = calls.take_while(|call| call.caller == self.at.current);
        let Some(inner) = inside.position(is_meant) else { return false };
        for _ in 0..=inner {
            if let Some(call) = self.innermost_skip() {
                self.pop_skipped_call(call);
            }
        }
        true
    }

    #[inline(always)]
    pub fn is_in_skipped_call(&self) -> bool {
        self.innermost_skip().is_some()
    }

    /// False if there is no room for one more skipped call of `site`.
    pub fn make_room_to_skip(&mut self, site: &Site) -> bool {
        self.add_skip_record(site.key, Site::named(site.name).key).is_some()
            && (self.at.skips.top < self.at.skips.end || self.grow_skip_stack().is_some())
    }

    /// From now on [`Engine::try_skip`] takes the calls of `site`, which has not been entered.
    pub fn exclude(&mut self, site: &Site) {
        if let Some(record) = self.add_skip_record(site.key, Site::named(site.name).key) {
            self.arena.at::<SkipRecord>(record).is_left_out = 1;
        }
    }

    /// Whether the function with this key is excluded or throttled.
    pub fn is_left_out(&self, key: u64) -> bool {
        self.skip_record(key)
            .is_some_and(|record| self.arena.get::<SkipRecord>(record).is_left_out != 0)
    }

    /// Ends the skipped calls that the innermost recorded call has left open.
    pub(super) fn end_skips_inside(&mut self) {
        while let Some(call) = self.innermost_skip() {
            self.pop_skipped_call(call);
        }
    }

    pub(super) fn add_skip_record(&mut self, key: u64, name_key: u64) -> Option<Offset> {
        if self.at.skips.buckets == 0 {
            self.at.skips.buckets =
                self.arena.push_scratch(BUCKETS as usize * size_of::<Offset>())?;
        }
        let link = match self.arena.find(self.bucket(key), key) {
            Ok(known) => return Some(known),
            Err(link) => link,
        };
        let entry = Entry { key, ..Entry::default() };
        let record = SkipRecord { entry, name_key, ..SkipRecord::default() };
        let offset =
            self.arena.push(Claim::Growing, (Tag::Scratch, SkipRecord::OWNER), record, NO_TAIL)?;
        *self.arena.at(link) = offset;
        Some(offset)
    }

    /// Outermost first.
    pub(super) fn skipped_calls_mut(&mut self) -> &mut [SkippedCall] {
        let len = self.skipped_calls().len();
        self.arena.slice_mut(self.at.skips.first as usize, len)
    }

    fn skipped_calls(&self) -> &[SkippedCall] {
        let Skips { first, top, .. } = self.at.skips;
        self.arena.slice(first as usize, ((top - first) / CALL_BYTES) as usize)
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> Offset {
        // Keys are hashes, or the addresses of functions, whose lowest four bits say little.
        self.at.skips.buckets + (key >> 4) as u32 % BUCKETS * size_of::<Offset>() as u32
    }

    #[inline(always)]
    fn skip_record(&self, key: u64) -> Option<Offset> {
        if self.at.skips.buckets == 0 {
            return None;
        }
        // SAFETY: each bucket is the root link of a tree.
        unsafe { self.arena.find_unchecked(self.bucket(key), key) }.ok()
    }

    #[inline(always)]
    fn innermost_skip(&self) -> Option<SkippedCall> {
        let Skips { first, top, .. } = self.at.skips;
        // SAFETY: the stack is not empty.
        let call = (top != first).then(|| *unsafe { self.arena.get_unchecked(top - CALL_BYTES) });
        call.filter(|call: &SkippedCall| call.caller == self.at.current)
    }

    #[inline(always)]
    fn push_skipped_call(&mut self, record: Offset) -> bool {
        let Skips { top, end, .. } = self.at.skips;
        if top == end {
            return false;
        }
        let (caller, caller_key) = (self.at.current, self.current_node().entry.key);
        // SAFETY: the stack is not full.
        *unsafe { self.arena.at_unchecked(top) } = SkippedCall { record, caller, caller_key };
        self.current_node_mut().entry.key = NO_KEY;
        self.at.skips.top = top + CALL_BYTES;
        true
    }

    #[inline(always)]
    fn pop_skipped_call(&mut self, innermost: SkippedCall) {
        self.current_node_mut().entry.key = innermost.caller_key;
        self.at.skips.top -= CALL_BYTES;
    }

    fn grow_skip_stack(&mut self) -> Option<()> {
        let old = self.at.skips;
        let (used, bytes) = (old.top - old.first, FIRST_STACK_BYTES.max(2 * (old.end - old.first)));
        let first = self.arena.push_scratch(bytes as usize)?;
        for place in (0..used).step_by(CALL_BYTES as usize) {
            *self.arena.at::<SkippedCall>(first + place) = *self.arena.get(old.first + place);
        }
        self.at.skips = Skips { first, top: first + used, end: first + bytes, ..old };
        Some(())
    }
}
