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
mod calls;
mod cells;
mod facts;
mod fork;
mod harvest;
mod jumps;
mod labels;
mod layout;
pub mod notes;
mod parking;
mod records;
mod remarks;
pub mod site;
mod skips;
mod slowest;
mod standing;
mod warnings;

use std::mem::offset_of;

use ktau_common::slot::Reading;

use self::arena::{Arena, Claim};
pub use self::arena::{Backing, Heap, INITIAL_BYTES, LIMIT_BYTES};
pub use self::calls::{Ending, Expected, Stop};
pub use self::cells::SeenCells;
pub use self::facts::Fact;
pub use self::fork::Frozen;
pub use self::harvest::{Harvest, used_bytes};
pub use self::jumps::StackPlace;
pub use self::layout::Loss;
use self::layout::{FunctionRecord, Head, Header, NodeRecord, Offset, Tag, TallyRecord};
pub use self::parking::Parked;
pub use self::site::Site;
use self::slowest::Journal;
pub use self::standing::{Standing, describe_node};
use crate::Key;
use crate::tree::OVERFLOW_NAME;

const NO_TAIL: (&[&[u8]], usize) = (&[], 0);

const ROOT: Offset = size_of::<Header>() as Offset;
const OWN_WORK: Offset = ROOT + size_of::<NodeRecord>() as Offset;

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
        let tally = self.tally_for(key);
        self.charge_to(tally, key, reading);
    }

    #[inline(always)]
    fn tally_for(&mut self, key: Key) -> Option<Offset> {
        let link = self.at.current + offset_of!(NodeRecord, tallies) as u32;
        self.arena.find(link, key.0.into()).ok().or_else(|| self.push_tally(key))
    }

    #[inline(always)]
    fn charge_to(&mut self, tally: Option<Offset>, key: Key, reading: Reading) {
        self.at.charged_ns = self.at.charged_ns.wrapping_add(reading.exclusive_ns);
        let Some(tally) = tally else { return };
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
pub unsafe fn count_interrupting(memory: *mut u8, loss: Loss) {
    // SAFETY: the backing begins with a header, and the engine holds no reference to this counter.
    unsafe { (*memory.cast::<Header>()).losses[loss as usize] += 1 };
}

#[inline(always)]
fn add(sum: &mut Reading, reading: Reading) {
    sum.calls = sum.calls.wrapping_add(reading.calls);
    sum.time_ns = sum.time_ns.wrapping_add(reading.time_ns);
    sum.exclusive_ns = sum.exclusive_ns.wrapping_add(reading.exclusive_ns);
}
