//! The one stack engine: boundaries and kernel events in, a call tree out.
//!
//! The linked client, the daemon's probes and replay all drive it. At each boundary a driver
//! [charges](Engine::charge) the kernel events since the last one, [advances](Engine::advance) the
//! clock, and enters or leaves. All of that goes to the innermost open call alone; totals follow
//! from the tree.
//!
//! Methods named `try_` allocate nothing and make no system call. When they decline, the driver
//! calls the full method, and may then [cut](Engine::as_own_work) the time that took.

mod arena;
mod aside;
mod harvest;
mod jumps;
mod labels;
mod layout;
pub mod notes;
mod parking;
mod remarks;
pub mod site;
mod skips;
mod slowest;
mod standing;
mod warnings;

use std::hint::cold_path;
use std::mem::offset_of;

use ktau_common::slot::Reading;

use self::arena::{Arena, Claim};
pub use self::arena::{Backing, Heap, INITIAL_BYTES, LIMIT_BYTES};
pub use self::harvest::{Harvest, used_bytes};
pub use self::jumps::StackPlace;
pub use self::layout::Loss;
use self::layout::{
    Entry, FunctionRecord, Head, Header, NodeRecord, Offset, RowRecord, Tag, TallyRecord,
};
pub use self::parking::Parked;
pub use self::site::Site;
use self::site::{NAME_LIMIT, flag};
use self::slowest::Journal;
pub use self::standing::{Standing, describe_node};
use crate::Key;
use crate::histogram::{ROW_LEN, ROWS, bucket_of};
use crate::tree::OVERFLOW_NAME;

/// The most distinct warnings that one thread keeps. The losses still count every case.
const MAX_WARNINGS: u32 = 32;
const UNKNOWN_NAME: &[u8] = b"(unknown)";
const NO_TAIL: (&[&[u8]], usize) = (&[], 0);

const ROOT: Offset = size_of::<Header>() as Offset;
const OWN_WORK: Offset = ROOT + size_of::<NodeRecord>() as Offset;

/// Which open call a stop means.
#[derive(Clone, Copy, Debug)]
pub enum Stop<'a> {
    /// That of the site with this key.
    Key(u64),
    Name(&'a [u8]),
    Innermost,
}

/// All of an engine but its memory. Times count from the engine's start.
#[derive(Clone, Copy, Default)]
struct Position {
    current: Offset,
    /// Where the guess for the next call is kept.
    hint: Offset,
    /// Up to here, all time has been charged.
    charged_ns: u64,
    /// How much of that was ktau's own work.
    cut_ns: u64,
    /// The last boundary, and the time before it without one. Neither includes `cut_ns`.
    boundary_ns: u64,
    gap_ns: u64,
    overflow: Offset,
    /// How many calls are open in the overflow row, and the node that made the first of them.
    overflow_depth: u64,
    overflow_caller: Offset,
    warnings: u32,
    journal: Journal,
    skips: skips::Skips,
    /// The node for what is paused or reset away, once there is one.
    aside: Offset,
}

pub struct Engine<B> {
    arena: Arena<B>,
    at: Position,
}

/// An engine as it was when its process forked.
pub struct Frozen<'a> {
    bytes: &'a [u8],
    at: Position,
}

impl<B: Backing> Engine<B> {
    /// An engine that keeps the `slowest` slowest calls of each function. `None` if `backing` is
    /// too small.
    pub fn new(backing: B, slowest: u32) -> Option<Self> {
        let mut engine = Self { arena: Arena::new(backing)?, at: Position::default() };
        for _root_and_own_work in 0..2 {
            engine.arena.push(Claim::InPlace, (Tag::Node, 0), NodeRecord::default(), NO_TAIL)?;
        }
        engine.move_to(ROOT, ROOT + offset_of!(NodeRecord, first_hint) as u32);
        // The key of 0 matches no site, so neither a start nor a stop finds this node by itself.
        let overflow = Site { key: 0, ..Site::named(OVERFLOW_NAME.as_bytes()) };
        engine.at.overflow = engine.push_node(&overflow)?;
        engine.at.journal = Journal::new(&mut engine.arena, slowest)?;
        engine.tidy();
        Some(engine)
    }

    /// Charges kernel events to the innermost open call.
    #[inline(always)]
    pub fn charge(&mut self, key: Key, reading: Reading) {
        self.at.charged_ns = self.at.charged_ns.wrapping_add(reading.exclusive_ns);
        let link = self.at.current + offset_of!(NodeRecord, tallies) as u32;
        let tally = match self.arena.find(link, key.0.into()) {
            Ok(tally) => tally,
            Err(_) => match self.push_tally(key) {
                Some(tally) => tally,
                None => return,
            },
        };
        add(&mut self.arena.at::<TallyRecord>(tally).reading, reading);
        if self.at.journal.is_on() && self.at.current != ROOT && self.at.current != OWN_WORK {
            self.at.journal.append(&mut self.arena, self.at.boundary_ns, key, reading);
        }
    }

    /// Charges the time up to `now_ns` that no kernel event took, and makes it a boundary. A clock
    /// that lags the kernel's a little cannot make that time negative.
    #[inline(always)]
    pub fn advance(&mut self, now_ns: u64) {
        let now_ns = now_ns.max(self.at.charged_ns);
        let node = self.arena.at::<NodeRecord>(self.at.current);
        node.user_ns = node.user_ns.wrapping_add(now_ns - self.at.charged_ns);
        self.at.charged_ns = now_ns;
        let boundary_ns = now_ns.wrapping_sub(self.at.cut_ns);
        self.at.gap_ns = boundary_ns.wrapping_sub(self.at.boundary_ns);
        self.at.boundary_ns = boundary_ns;
    }

    /// Whatever `catch_up` charges and advances is ktau's own work, and part of no call.
    pub fn as_own_work(&mut self, catch_up: impl FnOnce(&mut Self)) {
        let before = self.at;
        self.at.current = OWN_WORK;
        catch_up(self);
        let cut_ns = self.at.charged_ns.wrapping_sub(before.boundary_ns);
        self.at = Position { charged_ns: self.at.charged_ns, cut_ns, ..before };
    }

    /// Enters the site with this key, if it has been called from here before.
    #[inline(always)]
    pub fn try_enter(&mut self, key: u64) -> bool {
        let mut node: Offset = *self.arena.get(self.at.hint);
        if node == 0 || self.arena.get::<Entry>(node).key != key {
            cold_path();
            match self.find_child(key) {
                Some(child) => node = child,
                None => return false,
            }
        }
        self.open(node);
        true
    }

    /// Enters the site that followed at this point the last time, if `is_wanted` says so of its
    /// NUL-terminated name. That spares hashing the name.
    #[inline(always)]
    pub fn try_enter_guess(&mut self, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        let node: Offset = *self.arena.get(self.at.hint);
        let wanted = node != 0 && is_wanted(self.name_pointer(node));
        if wanted {
            self.open(node);
        }
        wanted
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

    /// Leaves the innermost call, if it is of the site with this key.
    #[inline(always)]
    pub fn try_leave(&mut self, key: u64) -> bool {
        self.arena.get::<Entry>(self.at.current).key == key && self.try_close()
    }

    /// Leaves the innermost call, if `is_wanted` says so of its NUL-terminated name.
    #[inline(always)]
    pub fn try_leave_named(&mut self, is_wanted: impl FnOnce(*const u8) -> bool) -> bool {
        self.arena.get::<Entry>(self.at.current).key != 0
            && is_wanted(self.name_pointer(self.at.current))
            && self.try_close()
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

    /// True if the next boundary could fault or run out of room unless [`Engine::tidy`] runs first.
    #[inline(always)]
    pub fn needs_tidying(&self) -> bool {
        self.arena.lacks_headroom() || self.at.journal.is_nearly_full()
    }

    pub fn tidy(&mut self) {
        if self.at.journal.is_nearly_full() {
            self.compact_journal();
        }
        self.arena.make_headroom();
    }

    pub fn count(&mut self, loss: Loss) {
        self.arena.header().losses[loss as usize] += 1;
    }

    /// Sets bits of [`site::flag`] on the function with this key, if it has been called.
    pub fn mark(&mut self, key: u64, flags: u32) {
        if let Ok(function) = self.arena.find(offset_of!(Header, functions) as u32, key) {
            self.arena.at::<FunctionRecord>(function).flags |= flags;
        }
    }

    /// Room for `len` readings of the driver's own, which start as zeros. Memory here is not
    /// copied on write after a fork, so using it causes no fault.
    pub fn reserve_readings(&mut self, len: usize) -> Option<Readings> {
        let tail = (NO_TAIL.0, len * size_of::<Reading>());
        let record = self.arena.push(Claim::Growing, (Tag::Scratch, 0), Head::default(), tail)?;
        Some(Readings { first: record + size_of::<Head>() as u32, len })
    }

    #[inline(always)]
    pub fn reading(&mut self, readings: Readings, index: usize) -> Option<&mut Reading> {
        (index < readings.len)
            .then(|| self.arena.at(readings.first + (index * size_of::<Reading>()) as u32))
    }

    /// The time up to which everything has been charged.
    pub fn now_ns(&self) -> u64 {
        self.at.charged_ns
    }

    /// The records, for [`Harvest::read`].
    pub fn bytes(&self) -> &[u8] {
        self.arena.slice(0, self.arena.used())
    }

    pub fn backing(&self) -> &B {
        &self.arena.backing
    }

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

    /// Innermost first, without the root and the overflow row.
    fn open_nodes(&self) -> impl Iterator<Item = Offset> {
        let overflowing = self.at.overflow_depth > 0;
        let innermost = if overflowing { self.at.overflow_caller } else { self.at.current };
        std::iter::successors(Some(innermost), |&node| Some(self.arena.get::<Head>(node).owner))
            .take_while(|&node| node != ROOT)
    }

    fn site(&self, node: Offset) -> Site<'_> {
        self.site_at(self.arena.get::<NodeRecord>(node).function)
    }

    fn site_at(&self, offset: Offset) -> Site<'_> {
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
    fn move_to(&mut self, node: Offset, hint: Offset) {
        (self.at.current, self.at.hint) = (node, hint);
        self.arena.header().current = node;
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
    fn duration_ns(&self) -> u64 {
        self.at.boundary_ns.wrapping_sub(self.arena.get::<NodeRecord>(self.at.current).entered_ns)
    }

    #[inline(always)]
    fn try_close(&mut self) -> bool {
        let duration_ns = self.duration_ns();
        let function = self.arena.get::<NodeRecord>(self.at.current).function;
        let function = self.arena.get::<FunctionRecord>(function);
        let row = function.rows.get(function.last_bucket as usize / ROW_LEN).map_or(0, |&row| row);
        if row == 0 || duration_ns > function.notable_ns {
            cold_path();
            return false;
        }
        self.finish_call(duration_ns, Some(row));
        true
    }

    fn close(&mut self) {
        let duration_ns = self.duration_ns();
        let function = self.arena.get::<NodeRecord>(self.at.current).function;
        if duration_ns > self.arena.get::<FunctionRecord>(function).notable_ns {
            self.keep_slow_call(function, duration_ns);
        }
        let row = self.row_of_last_call(function);
        self.finish_call(duration_ns, row);
    }

    /// The row for the function's last finished call, if it has one and there is room.
    fn row_of_last_call(&mut self, function: Offset) -> Option<Offset> {
        let record = self.arena.get::<FunctionRecord>(function);
        let index = record.last_bucket as usize / ROW_LEN;
        if let row @ 1.. = *record.rows.get(index)? {
            return Some(row);
        }
        let record = RowRecord { row: index as u64, ..RowRecord::default() };
        let row = self.arena.push(Claim::Growing, (Tag::Row, function), record, NO_TAIL);
        match row {
            Some(row) => self.arena.at::<FunctionRecord>(function).rows[index] = row,
            None => self.count(Loss::Overflowed),
        }
        row
    }

    #[inline(always)]
    fn finish_call(&mut self, duration_ns: u64, row: Option<Offset>) {
        let offset = self.at.current;
        let node = self.arena.get::<NodeRecord>(offset);
        let (parent, function) = (node.entry.head.owner, node.function);
        let function = self.arena.at::<FunctionRecord>(function);
        if duration_ns < function.shortest_ns || duration_ns > function.longest_ns {
            cold_path();
            function.shortest_ns = function.shortest_ns.min(duration_ns);
            function.longest_ns = function.longest_ns.max(duration_ns);
        }
        let last_bucket =
            std::mem::replace(&mut function.last_bucket, bucket_of(duration_ns) as u64);
        if let Some(row) = row {
            self.arena.at::<RowRecord>(row).counts[last_bucket as usize % ROW_LEN] += 1;
        }
        self.move_to(parent, offset + offset_of!(NodeRecord, next_hint) as u32);
    }

    fn push_node(&mut self, site: &Site) -> Option<Offset> {
        let function = match self.arena.find(offset_of!(Header, functions) as u32, site.key) {
            Ok(function) => function,
            Err(link) => {
                // A function without its node would be a row without calls.
                let texts = site.name.len().min(NAME_LIMIT) + site.file.len().min(NAME_LIMIT);
                let records = size_of::<FunctionRecord>() + size_of::<NodeRecord>();
                self.arena.make_room(records + (texts + 1).next_multiple_of(8))?;
                let function = self.push_function(site)?;
                *self.arena.at(link) = function;
                function
            }
        };
        let entry = Entry { key: site.key, ..Entry::default() };
        let record = NodeRecord { entry, function, ..NodeRecord::default() };
        self.arena.push(Claim::Growing, (Tag::Node, self.at.current), record, NO_TAIL)
    }

    fn push_function(&mut self, site: &Site) -> Option<Offset> {
        let name = &site.name[..site.name.len().min(NAME_LIMIT)];
        let file = &site.file[..site.file.len().min(NAME_LIMIT)];
        let record = FunctionRecord {
            entry: Entry { key: site.key, ..Entry::default() },
            shortest_ns: u64::MAX,
            longest_ns: 0,
            notable_ns: if self.at.journal.is_on() { 0 } else { u64::MAX },
            last_bucket: u64::MAX,
            rows: [0; ROWS],
            slowest: 0,
            first_call_ns: self.at.charged_ns,
            unwound: 0,
            line: site.line,
            flags: site.flags | if name.len() < site.name.len() { flag::CUT } else { 0 },
            name_len: name.len() as u32,
            file_len: file.len() as u32,
        };
        if name.len() < site.name.len() {
            self.count(Loss::NameCut);
        }
        let tail: (&[&[u8]], _) = (&[name, b"\0", file], name.len() + 1 + file.len());
        self.arena.push(Claim::Growing, (Tag::Function, 0), record, tail)
    }

    /// With no room left, the events go to the overflow row, so that the thread's total is right.
    #[inline(never)]
    fn push_tally(&mut self, key: Key) -> Option<Offset> {
        let own = if self.at.current == OWN_WORK { Claim::FromReserve } else { Claim::InPlace };
        let places = [(self.at.current, own), (self.at.overflow, Claim::FromReserve)];
        places.into_iter().find_map(|(node, claim)| {
            let link = match self
                .arena
                .find(node + offset_of!(NodeRecord, tallies) as u32, key.0.into())
            {
                Ok(tally) => return Some(tally),
                Err(link) => link,
            };
            let entry = Entry { key: key.0.into(), ..Entry::default() };
            let record = TallyRecord { entry, ..TallyRecord::default() };
            let tally = self.arena.push(claim, (Tag::Tally, node), record, NO_TAIL)?;
            *self.arena.at(link) = tally;
            Some(tally)
        })
    }
}

/// Counts a loss in an engine that the caller has interrupted, and so cannot borrow.
///
/// # Safety
///
/// `memory` must be the start of that engine's backing.
pub unsafe fn count_interrupting(memory: *mut u8, loss: Loss) {
    // SAFETY: the backing begins with a header, and the engine holds no reference to this counter.
    unsafe { (*memory.cast::<Header>()).losses[loss as usize] += 1 };
}

/// See [`Engine::reserve_readings`].
#[derive(Clone, Copy, Default)]
pub struct Readings {
    first: Offset,
    len: usize,
}

#[inline(always)]
fn add(sum: &mut Reading, reading: Reading) {
    sum.calls = sum.calls.wrapping_add(reading.calls);
    sum.time_ns = sum.time_ns.wrapping_add(reading.time_ns);
    sum.exclusive_ns = sum.exclusive_ns.wrapping_add(reading.exclusive_ns);
}
