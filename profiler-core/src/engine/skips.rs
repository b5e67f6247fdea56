//! The open calls that a driver chose not to record, so that their stops are not strays.

use super::arena::Claim;
use super::layout::{Head, Header, Offset, SkippedCall, Tag};
use super::{Backing, Engine, NO_TAIL, Site, Stop};

const FIRST_CAPACITY: u32 = 64;

/// A stack in the arena. Its methods also work on a parked engine.
#[derive(Clone, Copy, Default)]
pub(super) struct Skips {
    first: Offset,
    len: u32,
    capacity: u32,
}

impl Skips {
    fn place(self, index: u32) -> Offset {
        self.first + index * size_of::<SkippedCall>() as u32
    }
}

impl<B: Backing> Engine<B> {
    /// Opens a call without recording it, if there is room. `name_key` is that of [`Site::named`].
    #[inline]
    pub fn try_skip(&mut self, key: u64, name_key: u64) -> bool {
        let skips = self.at.skips;
        if skips.len == skips.capacity {
            return false;
        }
        let caller = self.arena.get::<Header>(0).current.into();
        *self.arena.at(skips.place(skips.len)) = SkippedCall { key, name_key, caller };
        self.at.skips.len += 1;
        true
    }

    pub fn make_room_to_skip(&mut self) {
        let old = self.at.skips;
        let capacity = FIRST_CAPACITY.max(2 * old.capacity);
        let tail = (NO_TAIL.0, capacity as usize * size_of::<SkippedCall>());
        if let Some(record) =
            self.arena.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), tail)
        {
            let new = Skips { first: record + size_of::<Head>() as u32, capacity, ..old };
            for index in 0..old.len {
                *self.arena.at::<SkippedCall>(new.place(index)) = *self.arena.get(old.place(index));
            }
            self.at.skips = new;
        }
    }

    /// Ends the skipped call that `stop` means, if one lies inside the innermost recorded call.
    #[inline]
    pub fn try_leave_skipped(&mut self, stop: Stop) -> bool {
        let meant = self.innermost_skips().find(|(_, call)| match stop {
            Stop::Key(key) => call.key == key,
            Stop::Name(name) => call.name_key == Site::named(name).key,
            Stop::Innermost => true,
        });
        meant.map(|(index, _)| self.at.skips.len = index).is_some()
    }

    /// Whether the innermost open call is a skipped one.
    pub fn is_in_skipped_call(&self) -> bool {
        self.innermost_skips().next().is_some()
    }

    /// Forgets the skipped calls whose caller has ended, and tells whether any are left.
    pub fn has_skipped_calls(&mut self) -> bool {
        // A node lies after its parent.
        let current = u64::from(self.arena.get::<Header>(0).current);
        let ended = self.skipped().take_while(|(_, call)| call.caller > current).count();
        self.at.skips.len -= ended as u32;
        self.at.skips.len > 0
    }

    fn innermost_skips(&self) -> impl Iterator<Item = (u32, SkippedCall)> {
        let current = u64::from(self.arena.get::<Header>(0).current);
        self.skipped().take_while(move |(_, call)| call.caller == current)
    }

    /// Innermost first.
    fn skipped(&self) -> impl Iterator<Item = (u32, SkippedCall)> {
        let skips = self.at.skips;
        (0..skips.len).rev().map(move |index| (index, *self.arena.get(skips.place(index))))
    }
}
