//! Finds the calls that a `longjmp` has left, by where they stood on the program's stack.
//!
//! After a jump the engine still has those calls open, so the next call looks like a new call
//! path. Only then, on the slow path, is the stack looked at.

use super::arena::Backing;
use super::layout::{NodeRecord, Offset, StackPlace};
use super::state::Engine;

/// Frames further apart than this are taken to lie on different stacks, as those of fibers do.
const SAME_STACK_BYTES: u32 = 64 << 10;
/// Bounds the work for each new call path in a deep stack.
const MAX_CALLS_LEFT: usize = 256;

impl StackPlace {
    /// Whether a call can begin here only once the call at `open` is over.
    fn supersedes(self, open: Self) -> bool {
        self.guard == open.guard
            || (1..=SAME_STACK_BYTES).contains(&self.frame.wrapping_sub(open.frame))
    }
}

impl<B: Backing> Engine<B> {
    /// Says where the call that has just been entered stands.
    #[inline(always)]
    pub fn set_place(&mut self, place: StackPlace) {
        self.current_node_mut().place = place;
    }

    /// How many of the innermost calls must be over, if a call begins at `place` on their stack.
    pub fn calls_left_for(&self, place: StackPlace) -> usize {
        let place_of = |node: Offset| self.arena.get::<NodeRecord>(node).place;
        let open = (1..).zip(self.open_nodes().take(MAX_CALLS_LEFT).map(place_of));
        open.filter(|&(_, open)| open != StackPlace::default())
            .take_while(|&(_, open)| place.supersedes(open) || open.frame == place.frame)
            .filter(|&(_, open)| place.supersedes(open))
            .last()
            .map_or(0, |(count, _)| count)
    }
}
