//! Implementation labels, such as `avx2`.
//!
//! A label is a call that begins inside a region and ends with it. So it gets its own costs at no
//! extra price, and a reader [folds](super::snapshot) it back into the region.

use super::arena::Backing;
use super::layout::{FunctionRecord, NodeRecord, Offset};
use super::site::{Site, Stop, flag};
use super::state::Engine;

/// No program's region is likely to be guessed by this name. The label itself is the file.
const LABEL_NAME: &[u8] = b"\x01label";

/// Names one call.
#[derive(Clone, Copy, Debug)]
pub struct CallId {
    /// Its site's.
    pub key: u64,
    /// Tells it from that site's other calls.
    pub number: u64,
}

impl<'a> Site<'a> {
    pub const fn label(label: &'a [u8]) -> Self {
        Self { flags: flag::LABEL, ..Self::new(LABEL_NAME, label, 0) }
    }

    /// TAU's parameter: a label that readers keep as a callee.
    pub const fn parameter(name: &'a [u8]) -> Self {
        Self { flags: flag::LABEL | flag::PARAMETER, ..Self::new(name, b"", 0) }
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
        while self.is_label(self.at.current) && self.try_leave_innermost() {}
    }

    /// Ends a parameter, to make way for the next one of the same call.
    pub fn leave_parameter(&mut self) {
        if self.is_label(self.at.current) && self.site(self.at.current).flags & flag::PARAMETER != 0
        {
            self.try_leave_innermost();
        }
    }

    /// The recorded calls that are open and no labels, innermost first.
    pub fn open_regions(&self) -> impl Iterator<Item = Site<'_>> {
        self.open_nodes().filter(|&node| !self.is_label(node)).map(|node| self.site(node))
    }

    /// The innermost recorded call that is no label.
    pub fn innermost_region(&self) -> Option<Site<'_>> {
        Some(self.site(self.innermost_region_node()?))
    }

    /// That call, unless a skipped one lies inside it.
    pub fn innermost_call(&self) -> Option<CallId> {
        let node = self.innermost_region_node().filter(|_| !self.is_in_skipped_call())?;
        let calls = self.arena.get::<NodeRecord>(node).calls;
        Some(CallId { key: self.site(node).key, number: calls << 32 | u64::from(node) })
    }

    fn innermost_region_node(&self) -> Option<Offset> {
        self.open_nodes().find(|&node| !self.is_label(node))
    }

    /// For how long the innermost region has run.
    pub fn innermost_ns(&self) -> u64 {
        let node = self.innermost_region_node();
        let entered_ns = node.map(|node| self.arena.get::<NodeRecord>(node).entered_ns);
        entered_ns.map_or(0, |entered_ns| self.at.boundary_ns.wrapping_sub(entered_ns))
    }

    /// How many regions are open, counting no further than `limit`.
    pub fn depth(&self, limit: usize) -> usize {
        self.open_nodes().filter(|&node| !self.is_label(node)).take(limit).count()
    }

    pub(super) fn is_label(&self, node: Offset) -> bool {
        let function = self.arena.get::<NodeRecord>(node).function;
        self.arena.get::<FunctionRecord>(function).flags & flag::LABEL != 0
    }
}
