//! An engine's state, and the ways of looking at it that its other parts share.

use std::mem::offset_of;

use super::arena::{Arena, Backing, Heap};
use super::charge_log::ChargeLog;
use super::layout::{EngineLoss, FunctionRecord, Head, Header, NO_KEY, NodeRecord, Offset, ROOT};
use super::site::Site;

/// All of an engine but its memory. Times count from the engine's start.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// The node of the innermost open call, the root or the overflow row. Never any other offset.
    pub current: Offset,
    /// The field of some node that holds the guess for the next call: a child of `current`, or 0.
    pub hint: Offset,
    /// Up to here, all time has been charged.
    pub charged_ns: u64,
    /// How much of that was ktau's own work.
    pub cut_ns: u64,
    /// The last boundary, and the time before it without one. Neither includes `cut_ns`.
    pub boundary_ns: u64,
    pub gap_ns: u64,
    pub overflow: Offset,
    /// How many calls are open in the overflow row, and the node that made the first of them.
    pub overflow_depth: u64,
    pub overflow_caller: Offset,
    pub warnings: u32,
    pub charge_log: ChargeLog,
    pub skips: Skips,
    /// The node for what is paused or reset away, once there is one.
    pub discarded: Offset,
    /// What has been seen of a slot's event counters, and for how many there is room. That memory
    /// is not copied on write after a fork, so using it causes no fault.
    pub seen_counters: Offset,
    pub seen_len: u32,
    /// How many calls a new function finishes before its driver has to look at one.
    pub first_review: u64,
}

pub struct Engine<B> {
    pub(super) arena: Arena<B>,
    pub(super) at: Position,
}

impl Clone for Engine<Heap> {
    fn clone(&self) -> Self {
        Self { arena: self.arena.clone(), at: self.at }
    }
}

/// The calls that are not recorded.
#[derive(Clone, Copy, Default)]
pub(super) struct Skips {
    /// The root links of the trees of skip records, or 0 before the first.
    pub buckets: Offset,
    /// A stack of the open ones, which grows from `first` to `end`.
    pub first: Offset,
    pub top: Offset,
    pub end: Offset,
}

impl<B: Backing> Engine<B> {
    pub fn count(&mut self, loss: EngineLoss) {
        self.arena.header().losses[loss as usize] += 1;
    }

    /// Sets bits of [`flag`](super::site::flag) on the function with this key, if it has been
    /// called.
    pub fn mark(&mut self, key: u64, flags: u32) {
        if let Some(function) = self.function(key) {
            self.arena.at::<FunctionRecord>(function).flags |= flags;
        }
    }

    /// The time up to which everything has been charged.
    pub fn now_ns(&self) -> u64 {
        self.at.charged_ns
    }

    /// The records, for [`ArenaSnapshot::read`](super::ArenaSnapshot::read).
    pub fn bytes(&self) -> &[u8] {
        self.arena.slice(0, self.arena.used())
    }

    pub fn backing(&self) -> &B {
        &self.arena.backing
    }

    pub(super) fn function(&self, key: u64) -> Option<Offset> {
        let function = self.arena.find(offset_of!(Header, functions) as u32, key).ok();
        function.filter(|_| key != NO_KEY)
    }

    #[inline(always)]
    pub(super) fn current_node(&self) -> &NodeRecord {
        // SAFETY: `current` is always a node.
        unsafe { self.arena.get_unchecked(self.at.current) }
    }

    #[inline(always)]
    pub(super) fn current_node_mut(&mut self) -> &mut NodeRecord {
        // SAFETY: `current` is always a node.
        unsafe { self.arena.at_unchecked(self.at.current) }
    }

    /// Stands on the real innermost call again, after a jump out of the middle of some method.
    pub fn recover(&mut self) {
        let node = self.arena.header().current;
        self.move_into(node);
    }

    /// Innermost first, without the root and the overflow row.
    pub(super) fn open_nodes(&self) -> impl Iterator<Item = Offset> {
        let overflowing = self.at.overflow_depth > 0;
        let innermost = if overflowing { self.at.overflow_caller } else { self.at.current };
        std::iter::successors(Some(innermost), |&node| Some(self.arena.get::<Head>(node).owner))
            .take_while(|&node| node != ROOT)
    }

    pub(super) fn site(&self, node: Offset) -> Site<'_> {
        self.site_at(self.arena.get::<NodeRecord>(node).function)
    }

    pub(super) fn site_at(&self, offset: Offset) -> Site<'_> {
        let function = self.arena.get::<FunctionRecord>(offset);
        let name = offset as usize + size_of::<FunctionRecord>();
        let (name_len, file_len) = (function.name_len as usize, function.file_len as usize);
        Site {
            key: function.entry.key,
            name: self.arena.slice(name, name_len),
            file: self.arena.slice(name + name_len + 1, file_len),
            line: function.line,
            flags: function.flags,
        }
    }

    /// Stands at the start of `node`'s calls.
    #[inline(always)]
    pub(super) fn move_into(&mut self, node: Offset) {
        self.move_to(node, node + offset_of!(NodeRecord, first_hint) as u32);
    }

    /// Stands in the caller of the innermost call, just after that.
    #[inline(always)]
    pub(super) fn move_out(&mut self) {
        let next_hint = self.at.current + offset_of!(NodeRecord, next_hint) as u32;
        self.move_to(self.current_node().entry.head.owner, next_hint);
    }

    #[inline(always)]
    fn move_to(&mut self, node: Offset, hint: Offset) {
        (self.at.current, self.at.hint) = (node, hint);
        self.arena.header().current = node;
    }
}

/// Counts a loss in an engine that the caller has interrupted, and so cannot borrow.
///
/// # Safety
///
/// `memory` must be the start of that engine's backing.
pub unsafe fn count_interrupting(memory: *mut u8, loss: EngineLoss) {
    // SAFETY: the backing begins with a header, and the engine holds no reference to this counter.
    unsafe { (*memory.cast::<Header>()).losses[loss as usize] += 1 };
}
