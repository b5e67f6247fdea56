//! Starts a child process's engine from its parent's.

use super::arena::Claim;
use super::layout::{Head, Offset, Tag};
use super::{Backing, Engine, NO_TAIL, Position};

/// An engine as it was when its process forked.
pub struct Frozen<'a> {
    bytes: &'a [u8],
    at: Position,
}

impl<B: Backing> Engine<B> {
    /// Opens, as new calls, those that were open in `parent`. Only what never changes is read from
    /// its memory, which the parent process may still be using.
    pub fn restart_calls_of(&mut self, parent: &Self) -> Option<()> {
        let depth = parent.open_nodes().count();
        let tail = (NO_TAIL.0, depth * size_of::<Offset>());
        let path = self.arena.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), tail)?;
        let place = |level: usize| path + (size_of::<Head>() + level * size_of::<Offset>()) as u32;
        for (node, level) in parent.open_nodes().zip((0..depth).rev()) {
            *self.arena.at(place(level)) = node;
        }
        for level in 0..depth {
            self.enter(&parent.site(*self.arena.get(place(level))));
        }
        Some(())
    }

    /// This engine, with `bytes` standing for a copy of [`Engine::bytes`] made in this state.
    pub fn frozen<'a>(&self, bytes: &'a [u8]) -> Frozen<'a> {
        Frozen { bytes, at: self.at }
    }

    /// Continues from all that a parent process had recorded.
    pub fn continue_from(&mut self, parent: &Frozen) -> Option<()> {
        self.arena.overwrite(parent.bytes)?;
        self.at = parent.at;
        self.arena.header().origin_ns = self.at.charged_ns.max(1);
        Some(())
    }
}
