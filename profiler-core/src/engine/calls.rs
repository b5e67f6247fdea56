//! Enters and leaves calls.

use std::hint::cold_path;
use std::mem::offset_of;

use super::layout::{Entry, FunctionRecord, NodeRecord, Offset};
use super::warnings::UNKNOWN_NAME;
use super::{Backing, Engine, Loss, ROOT, Site};
use crate::histogram::bucket_of;

/// Which open call a stop means.
#[derive(Clone, Copy, Debug)]
pub enum Stop<'a> {
    /// That of the site with this key.
    Key(u64),
    Name(&'a [u8]),
    Innermost,
}

/// The call that followed at this point the last time. In a loop it follows again.
#[derive(Clone, Copy)]
pub struct Expected(Offset);

/// The innermost call, with all that leaving it takes. Finding that before the clock is read lets
/// the processor do both at once.
#[derive(Clone, Copy)]
pub struct Ending {
    node: Offset,
    function: Offset,
    /// The count of the function's last finished call, or 0 if there is none to make.
    count: Offset,
}

impl<B: Backing> Engine<B> {
    /// The expected call, if it is of the site with this key.
    #[inline(always)]
    pub fn expects(&self, key: u64) -> Option<Expected> {
        let node: Offset = *self.arena.get(self.at.hint);
        (node != 0 && self.arena.get::<Entry>(node).key == key).then_some(Expected(node))
    }

    /// The expected call, if `is_wanted` says so of its NUL-terminated name. That spares hashing it.
    #[inline(always)]
    pub fn expects_named(&self, is_wanted: impl FnOnce(*const u8) -> bool) -> Option<Expected> {
        let node: Offset = *self.arena.get(self.at.hint);
        (node != 0 && is_wanted(self.name_pointer(node))).then_some(Expected(node))
    }

    /// No other call may have been entered or left since this one was expected.
    #[inline(always)]
    pub fn enter_expected(&mut self, call: Expected) {
        self.open(call.0);
    }

    /// Enters the site with this key, if it has been called from here before.
    #[inline(always)]
    pub fn try_enter(&mut self, key: u64) -> bool {
        let node = self.expects(key).map(|call| call.0).or_else(|| self.find_child(key));
        node.map(|node| self.open(node)).is_some()
    }

    pub fn enter(&mut self, site: &Site) {
        if self.try_enter(site.key) {
            return;
        }
        let link = self.at.current + offset_of!(NodeRecord, children) as u32;
        if self.at.overflow_depth == 0
            && let Err(link) = self.arena.find(link, site.key)
            && let Some(node) = self.push_node(site)
        {
            *self.arena.at(link) = node;
            *self.arena.at(self.at.hint) = node;
            return self.open(node);
        }
        self.count(Loss::Overflowed);
        if self.at.overflow_depth == 0 {
            self.at.overflow_caller = self.at.current;
        }
        self.at.overflow_depth += 1;
        self.open(self.at.overflow);
    }

    /// The innermost call, if it is of the site with this key and needs no new record.
    #[inline(always)]
    pub fn ending(&self, key: u64) -> Option<Ending> {
        if self.arena.get::<Entry>(self.at.current).key != key {
            cold_path();
            return None;
        }
        Some(self.innermost()).filter(|call| call.count != 0)
    }

    /// Leaves that call, unless it is one of the slowest so far.
    #[inline(always)]
    pub fn try_end(&mut self, call: Ending) -> bool {
        let duration_ns = self.duration_ns(call);
        if duration_ns > self.arena.get::<FunctionRecord>(call.function).notable_ns {
            cold_path();
            return false;
        }
        self.end(call, duration_ns);
        true
    }

    /// Leaves the innermost call, if `is_wanted` says so of its NUL-terminated name.
    #[inline(always)]
    pub fn try_leave_named(&mut self, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        self.arena.get::<Entry>(self.at.current).key != 0
            && is_wanted(self.name_pointer(self.at.current))
            && self.try_close()
    }

    /// Leaves the innermost call, if it is of the site with this key.
    #[inline(always)]
    pub fn try_leave(&mut self, key: u64) -> bool {
        self.arena.get::<Entry>(self.at.current).key == key && self.try_close()
    }

    /// Leaves the innermost call that `stop` means, and any that were left open inside it. A stop
    /// that means none changes nothing but the warnings.
    pub fn leave(&mut self, stop: Stop) {
        if self.at.overflow_depth > 0 {
            self.at.overflow_depth -= 1;
            if self.at.overflow_depth == 0 {
                let caller = self.at.overflow_caller;
                self.move_to(caller, caller + offset_of!(NodeRecord, first_hint) as u32);
            }
            return;
        }
        let named_key = if let Stop::Name(name) = stop { Site::named(name).key } else { 0 };
        let is_meant = |&node: &Offset| {
            let open = self.site(node);
            match stop {
                _ if self.is_label(node) => false,
                Stop::Key(key) => open.key == key,
                Stop::Name(name) => open.key == named_key || open.name == name,
                Stop::Innermost => true,
            }
        };
        let Some(meant) = self.open_nodes().find(is_meant) else {
            const STRAY: &str = "was stopped without having been started: the stop is ignored";
            self.count(Loss::StrayStop);
            return match stop {
                Stop::Key(key) => self.warn_of_site(key, STRAY),
                Stop::Name(name) => self.warn(name, STRAY),
                Stop::Innermost => self.warn(UNKNOWN_NAME, STRAY),
            };
        };
        while self.at.current != meant {
            if !self.is_label(self.at.current) {
                const OPEN: &str = "was still open when a region around it stopped: it ends there";
                self.warn_of_site(self.arena.get::<Entry>(self.at.current).key, OPEN);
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
            self.count(Loss::Unwound);
            let function = self.arena.get::<NodeRecord>(self.at.current).function;
            self.arena.at::<FunctionRecord>(function).unwound += 1;
            self.close();
        }
    }

    #[inline(always)]
    fn name_pointer(&self, node: Offset) -> *const u8 {
        let function = self.arena.get::<NodeRecord>(node).function;
        self.arena.pointer(function + size_of::<FunctionRecord>() as u32)
    }

    #[inline(never)]
    fn find_child(&mut self, key: u64) -> Option<Offset> {
        let link = self.at.current + offset_of!(NodeRecord, children) as u32;
        let child = self.arena.find(link, key).ok()?;
        *self.arena.at(self.at.hint) = child;
        Some(child)
    }

    #[inline(always)]
    fn open(&mut self, offset: Offset) {
        let node = self.arena.at::<NodeRecord>(offset);
        node.calls += 1;
        node.entered_ns = self.at.boundary_ns;
        if self.at.gap_ns > node.longest_gap_ns {
            cold_path();
            node.longest_gap_ns = self.at.gap_ns;
        }
        self.move_to(offset, offset + offset_of!(NodeRecord, first_hint) as u32);
    }

    #[inline(always)]
    fn innermost(&self) -> Ending {
        let node = self.at.current;
        let function = self.arena.get::<NodeRecord>(node).function;
        Ending { node, function, count: self.arena.get::<FunctionRecord>(function).last_count() }
    }

    #[inline(always)]
    fn duration_ns(&self, call: Ending) -> u64 {
        self.at.boundary_ns.wrapping_sub(self.arena.get::<NodeRecord>(call.node).entered_ns)
    }

    #[inline(always)]
    pub(super) fn try_close(&mut self) -> bool {
        let call = self.innermost();
        call.count != 0 && self.try_end(call)
    }

    pub(super) fn close(&mut self) {
        let call = self.innermost();
        let duration_ns = self.duration_ns(call);
        if duration_ns > self.arena.get::<FunctionRecord>(call.function).notable_ns {
            self.keep_slow_call(call.function, duration_ns);
        }
        self.push_missing_row(call.function);
        self.end(self.innermost(), duration_ns);
    }

    #[inline(always)]
    fn end(&mut self, call: Ending, duration_ns: u64) {
        let parent = self.arena.get::<Entry>(call.node).head.owner;
        let function = self.arena.at::<FunctionRecord>(call.function);
        if duration_ns < function.shortest_ns {
            cold_path();
            function.shortest_ns = duration_ns;
        }
        if duration_ns > function.longest_ns {
            cold_path();
            function.longest_ns = duration_ns;
        }
        function.last_bucket = bucket_of(duration_ns) as u64;
        if call.count != 0 {
            *self.arena.at::<u64>(call.count) += 1;
        }
        self.move_to(parent, call.node + offset_of!(NodeRecord, next_hint) as u32);
    }
}
