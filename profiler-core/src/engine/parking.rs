//! Makes every `try_` method decline, at no cost to them.
//!
//! A parked engine stands on a node that has no key, no children and no hint. Its memory still
//! names the real innermost call, so readers notice nothing.

use std::mem::offset_of;

use super::layout::{NodeRecord, Offset};
use super::{Backing, Engine, OWN_WORK};

/// Where a parked engine really stands.
#[must_use]
pub struct Parked {
    current: Offset,
    hint: Offset,
}

impl<B: Backing> Engine<B> {
    /// Until [`Engine::unpark`], nothing may be charged, advanced, entered or left.
    #[inline]
    pub fn park(&mut self) -> Parked {
        let parked = Parked { current: self.at.current, hint: self.at.hint };
        self.at.current = OWN_WORK;
        self.at.hint = OWN_WORK + offset_of!(NodeRecord, first_hint) as u32;
        parked
    }

    /// Stands on the real innermost call again, after a jump out of the middle of some method.
    pub fn recover(&mut self) {
        let node = self.arena.header().current;
        self.move_to(node, node + offset_of!(NodeRecord, first_hint) as u32);
    }

    #[inline]
    pub fn unpark(&mut self, parked: Parked) {
        (self.at.current, self.at.hint) = (parked.current, parked.hint);
    }
}
