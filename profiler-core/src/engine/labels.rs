//! Implementation labels, such as `avx2`.
//!
//! A label is a call that begins inside a region and ends with it. So it gets its own costs at no
//! extra price, and a reader [folds](super::harvest) it back into the region.

use super::layout::{FunctionRecord, NodeRecord, Offset};
use super::site::flag;
use super::{Backing, Engine, Site, Stop};

/// No program's region is likely to be guessed by this name. The label itself is the file.
const LABEL_NAME: &[u8] = b"\x01label";

impl<'a> Site<'a> {
    pub const fn label(label: &'a [u8]) -> Self {
        Self { flags: flag::LABEL, ..Self::new(LABEL_NAME, label, 0) }
    }
}

impl<B: Backing> Engine<B> {
    /// Whether the innermost region has this label already.
    pub fn has_label(&self, label: &Site) -> bool {
        let mut labels = self.open_nodes().take_while(|&node| self.is_label(node));
        labels.any(|node| self.site(node).key == label.key)
    }

    /// Gives the innermost region a label, unless there is no room.
    pub fn enter_label(&mut self, label: &Site) {
        self.enter(label);
        if self.at.overflow_depth > 0 {
            self.leave(Stop::Innermost);
        }
    }

    /// Ends the labels of the innermost region, as far as that is quick.
    pub fn try_leave_labels(&mut self) {
        while self.is_label(self.at.current) && self.try_close() {}
    }

    /// The innermost open call that is no label, and a number that tells it from its other calls.
    pub fn innermost_region(&self) -> Option<(Site<'_>, u64)> {
        let node = self.open_nodes().find(|&node| !self.is_label(node))?;
        let calls = self.arena.get::<NodeRecord>(node).calls;
        Some((self.site(node), calls << 32 | u64::from(node)))
    }

    /// For how long the innermost region has run.
    pub fn innermost_ns(&self) -> u64 {
        let node = self.open_nodes().find(|&node| !self.is_label(node));
        let entered_ns = node.map(|node| self.arena.get::<NodeRecord>(node).entered_ns);
        entered_ns.map_or(0, |entered_ns| self.at.boundary_ns.wrapping_sub(entered_ns))
    }

    /// How many regions are open, counting no further than `limit`.
    pub fn depth(&self, limit: usize) -> usize {
        self.open_nodes().filter(|&node| !self.is_label(node)).take(limit).count()
    }

    pub(super) fn is_label(&self, node: Offset) -> bool {
        let function = self.arena.get::<NodeRecord>(node).function;
        function != 0 && self.arena.get::<FunctionRecord>(function).flags & flag::LABEL != 0
    }
}
