//! Enters and leaves calls.

use std::hint::cold_path;
use std::mem::offset_of;

use super::arena::Backing;
use super::layout::{
    EngineLoss, FunctionPrefix, FunctionRecord, NO_KEY, NodeRecord, Offset, ROOT, StackPlace,
};
use super::site::{Site, Stop};
use super::state::Engine;
use super::warnings::UNKNOWN_NAME;
use crate::model::histogram::bucket_of;

/// The call that followed at this point the last time. In a loop it follows again.
pub struct Expected<'a, B> {
    engine: &'a mut Engine<B>,
    node: Offset,
}

/// The innermost call, with all that leaving it takes. Finding that before the clock is read lets
/// the processor do both at once.
pub struct Ending<'a, B> {
    engine: &'a mut Engine<B>,
    function: Offset,
    /// Where the function's last finished call is to be counted, or 0 if that has no place.
    count: Offset,
}

impl<B: Backing> Expected<'_, B> {
    /// Makes `now_ns` a boundary, and enters the call.
    #[inline(always)]
    pub fn enter_at(self, now_ns: u64, place: Option<StackPlace>) {
        self.engine.advance(now_ns);
        self.engine.open(self.node);
        if let Some(place) = place {
            self.engine.set_place(place);
        }
    }
}

impl<B: Backing> Ending<'_, B> {
    /// Makes `now_ns` a boundary, and leaves the call. It declines for one of the slowest calls so
    /// far, and for one that is due for [review](Engine::review_after).
    #[inline(always)]
    pub fn try_end_at(self, now_ns: u64) -> bool {
        self.engine.advance(now_ns);
        self.try_end()
    }

    #[inline(always)]
    fn try_end(mut self) -> bool {
        let duration_ns = self.duration_ns();
        if duration_ns > self.function().notable_ns {
            cold_path();
            return false;
        }
        let calls_left = &mut self.prefix().calls_left;
        *calls_left = calls_left.wrapping_sub(1);
        if calls_left.cast_signed() < 0 {
            cold_path();
            // SAFETY: it is a reference. Being volatile keeps the count above one instruction.
            unsafe { std::ptr::write_volatile(calls_left, 0) };
            return false;
        }
        self.end(duration_ns);
        true
    }

    #[inline(always)]
    fn end(mut self, duration_ns: u64) {
        self.prefix().time_ns = self.prefix().time_ns.wrapping_add(duration_ns);
        let function = self.function();
        if duration_ns < function.shortest_ns {
            cold_path();
            function.shortest_ns = duration_ns;
        }
        if duration_ns > function.longest_ns {
            cold_path();
            function.longest_ns = duration_ns;
        }
        function.last_bucket = bucket_of(duration_ns) as u64;
        if self.count != 0 {
            // SAFETY: it is a place in one of the function's rows.
            *unsafe { self.engine.arena.at_unchecked::<u64>(self.count) } += 1;
        }
        self.engine.move_out();
    }

    #[inline(always)]
    fn duration_ns(&self) -> u64 {
        self.engine.at.boundary_ns.wrapping_sub(self.engine.current_node().entered_ns)
    }

    #[inline(always)]
    fn function(&mut self) -> &mut FunctionRecord {
        // SAFETY: it is the function of a node.
        unsafe { self.engine.arena.at_unchecked(self.function) }
    }

    #[inline(always)]
    fn prefix(&mut self) -> &mut FunctionPrefix {
        // SAFETY: every function has one.
        unsafe { self.engine.arena.before_unchecked(self.function) }
    }
}

impl<B: Backing> Engine<B> {
    /// The expected call, if it is of the site with this key.
    #[inline(always)]
    pub fn expects(&mut self, key: u64) -> Option<Expected<'_, B>> {
        // SAFETY: a hint that is not 0 is a node.
        let is_wanted =
            |node| unsafe { self.arena.get_unchecked::<NodeRecord>(node) }.entry.key == key;
        let node = self.hint();
        (node != 0 && is_wanted(node)).then_some(Expected { engine: self, node })
    }

    /// The expected call, if `is_wanted` says so of its NUL-terminated name. That spares hashing
    /// it.
    #[inline(always)]
    pub fn expects_named(
        &mut self,
        is_wanted: impl FnOnce(*const u8) -> bool,
    ) -> Option<Expected<'_, B>> {
        let node = self.hint();
        // SAFETY: a hint that is not 0 is a node.
        (node != 0 && self.has_name(unsafe { self.arena.get_unchecked(node) }, is_wanted))
            .then_some(Expected { engine: self, node })
    }

    /// Enters the site with this key, if it has been called from here before.
    #[inline(always)]
    pub fn try_enter(&mut self, key: u64) -> bool {
        let node = self.expects(key).map(|call| call.node).or_else(|| self.find_child(key));
        node.map(|node| self.open(node)).is_some()
    }

    pub fn enter(&mut self, site: &Site) {
        let site = Site { key: site.key.max(NO_KEY + 1), ..*site };
        if self.try_enter(site.key) {
            return;
        }
        let link = self.at.current + offset_of!(NodeRecord, children) as u32;
        if self.at.overflow_depth == 0
            && let Err(link) = self.arena.find(link, site.key)
            && let Some(node) = self.push_node(&site)
        {
            *self.arena.at(link) = node;
            *self.arena.at(self.at.hint) = node;
            return self.open(node);
        }
        self.count(EngineLoss::Overflowed);
        if self.at.overflow_depth == 0 {
            self.at.overflow_caller = self.at.current;
        }
        self.at.overflow_depth += 1;
        self.open(self.at.overflow);
    }

    /// The innermost call, if it is of the site with this key and needs no new record.
    #[inline(always)]
    pub fn ending(&mut self, key: u64) -> Option<Ending<'_, B>> {
        (self.current_node().entry.key == key)
            .then(|| self.innermost())
            .filter(|call| call.count != 0)
    }

    /// Like [`Engine::ending`], if `is_wanted` says so of the call's NUL-terminated name.
    #[inline(always)]
    pub fn ending_named(
        &mut self,
        is_wanted: impl FnOnce(*const u8) -> bool,
    ) -> Option<Ending<'_, B>> {
        let node = self.current_node();
        self.has_name(node, is_wanted).then_some(node.entry.key).and_then(|key| self.ending(key))
    }

    /// Leaves the innermost call, if it is of the site with this key.
    #[inline(always)]
    pub fn try_leave(&mut self, key: u64) -> bool {
        self.ending(key).is_some_and(Ending::try_end)
    }

    /// Leaves whatever was entered last, if that needs no new record.
    #[inline(always)]
    pub fn try_leave_innermost(&mut self) -> bool {
        let key = self.current_node().entry.key;
        key != NO_KEY && self.try_leave(key)
    }

    /// Leaves the innermost call that `stop` means, and any that were left open inside it. A stop
    /// that means none changes nothing but the warnings.
    pub fn leave(&mut self, stop: Stop) {
        if self.at.overflow_depth > 0 {
            self.at.overflow_depth -= 1;
            if self.at.overflow_depth == 0 {
                self.end_skips_inside();
                self.move_into(self.at.overflow_caller);
            }
            return;
        }
        let is_meant = |&node: &Offset| !self.is_label(node) && stop.means(&self.site(node));
        let Some(meant) = self.open_nodes().find(is_meant) else {
            const STRAY: &str = "was stopped without having been started: the stop is ignored";
            self.count(EngineLoss::StrayStop);
            return match stop {
                Stop::Key(key) => self.warn_of_site(key, STRAY),
                Stop::Name(name) => self.warn(name, STRAY),
                Stop::Innermost => self.warn(UNKNOWN_NAME, STRAY),
            };
        };
        while self.at.current != meant {
            if !self.is_label(self.at.current) {
                const OPEN: &str = "was still open when a region around it stopped: it ends there";
                self.warn_of_site(self.site(self.at.current).key, OPEN);
            }
            self.unwind();
        }
        self.close();
    }

    /// Ends the innermost call, which was left without a stop at some time before now.
    pub fn unwind(&mut self) {
        if self.at.overflow_depth > 0 {
            self.leave(Stop::Innermost);
        } else if self.is_label(self.at.current) {
            self.close();
        } else if self.at.current != ROOT {
            self.count(EngineLoss::Unwound);
            let function = self.arena.get::<NodeRecord>(self.at.current).function;
            self.arena.at::<FunctionRecord>(function).unwound += 1;
            self.close();
        }
    }

    #[inline(always)]
    fn hint(&self) -> Offset {
        // SAFETY: it is a field of a node.
        *unsafe { self.arena.get_unchecked(self.at.hint) }
    }

    #[inline(always)]
    fn has_name(&self, node: &NodeRecord, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        node.entry.key != NO_KEY
            && is_wanted(self.arena.pointer(node.function + size_of::<FunctionRecord>() as u32))
    }

    #[inline(never)]
    fn find_child(&mut self, key: u64) -> Option<Offset> {
        let link = self.at.current + offset_of!(NodeRecord, children) as u32;
        // SAFETY: `current` is a node, and `hint` is a field of one.
        unsafe {
            let child = self.arena.find_unchecked(link, key).ok()?;
            *self.arena.at_unchecked(self.at.hint) = child;
            Some(child)
        }
    }

    #[inline(always)]
    fn open(&mut self, node: Offset) {
        let (boundary_ns, gap_ns) = (self.at.boundary_ns, self.at.gap_ns);
        // SAFETY: callers have it from a hint, from the tree of children, or from `push_node`.
        let record = unsafe { self.arena.at_unchecked::<NodeRecord>(node) };
        record.calls += 1;
        record.entered_ns = boundary_ns;
        if gap_ns > record.longest_gap_ns {
            cold_path();
            record.longest_gap_ns = gap_ns;
        }
        self.move_into(node);
    }

    #[inline(always)]
    fn innermost(&mut self) -> Ending<'_, B> {
        let function = self.current_node().function;
        // SAFETY: every node that can be the current one has a function.
        let count = unsafe { self.arena.get_unchecked::<FunctionRecord>(function) }.last_count();
        Ending { engine: self, function, count }
    }

    /// Ends the innermost call, which is neither the root nor the overflow row.
    pub(super) fn close(&mut self) {
        self.end_skips_inside();
        let mut call = self.innermost();
        let (function, duration_ns) = (call.function, call.duration_ns());
        match call.prefix() {
            FunctionPrefix { calls_left: 0, review_at, .. } => {
                *review_at = review_at.wrapping_add(1)
            }
            FunctionPrefix { calls_left, .. } => *calls_left -= 1,
        }
        if duration_ns > call.function().notable_ns {
            self.keep_slow_call(function, duration_ns);
        }
        self.push_missing_row(function);
        self.innermost().end(duration_ns);
    }
}
