//! A thread's published counters: one cell for each [`Key`] that it has met.
//!
//! Only eBPF programs write a slot. Each cell belongs to one [`Level`], so its writer is never
//! interrupted by another writer, and is double-buffered: the writer fills the idle buffer, then
//! advances the call count, whose lowest bit selects the buffer. A reader never writes and never
//! sees half an update. Every update also advances the slot's generation and leaves the cell's
//! index in a short ring, so that a reader finds what changed without a scan.

use crate::key::{Key, Kind, culprit};
use crate::shared::{Shared, checked};

/// Whole pages, so that a thread can map its own slot alone.
pub const SLOT_BYTES: usize = 5 * 4096;
/// Slots in each BPF array.
pub const CHUNK_SLOTS: u32 = 64;
pub const MAX_CHUNKS: u32 = 2048;

pub const CELLS: usize = 400;
/// Past this many cells, further routines fold into [`Key::OTHER`], which the rest are kept for.
const NAMED_CELLS: u64 = 360;
/// Past this many cells, further waits go without their culprit.
const CULPRIT_CELLS: u64 = 256;
const RECENT: usize = 64;
const BUCKETS_PER_LEVEL: usize = 128;
const LONGEST_CHAIN: usize = 12;
pub const ACKS: usize = 8;

/// Contexts that can interrupt one another. Each writes only its own counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Task,
    Softirq,
    Irq,
    OffCpu,
}

pub const LEVELS: usize = 4;

/// Bits of [`Slot::flags`].
pub mod flag {
    /// A vfork child is running in this thread's memory, and must record nothing.
    pub const LENT: u32 = 1;
    /// The thread has forbidden itself the cycle counter, so reading the clock would kill it.
    pub const NO_CLOCK: u32 = 2;
}

/// A cell's figures at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Reading {
    pub calls: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

#[repr(C)]
struct Times {
    time_ns: Shared<u64>,
    exclusive_ns: Shared<u64>,
}

#[repr(C)]
pub struct Cell {
    key: Shared<Key>,
    /// The next cell in its bucket, plus one.
    next: Shared<u32>,
    calls: Shared<u64>,
    buffers: [Times; 2],
}

impl Cell {
    #[inline(always)]
    pub fn key(&self) -> Key {
        self.key.get()
    }

    #[inline(always)]
    pub fn calls(&self) -> u64 {
        self.calls.get()
    }

    #[inline(always)]
    pub fn read(&self) -> Reading {
        loop {
            let calls = self.calls.get();
            let times = &self.buffers[calls as usize & 1];
            let (time_ns, exclusive_ns) = (times.time_ns.get(), times.exclusive_ns.get());
            if self.calls.get() == calls {
                return Reading { calls, time_ns, exclusive_ns };
            }
        }
    }

    #[inline(always)]
    fn add(&self, time_ns: u64, exclusive_ns: u64) {
        let calls = self.calls.get();
        let (live, idle) = (&self.buffers[calls as usize & 1], &self.buffers[!calls as usize & 1]);
        idle.time_ns.set(live.time_ns.get().wrapping_add(time_ns));
        idle.exclusive_ns.set(live.exclusive_ns.get().wrapping_add(exclusive_ns));
        self.calls.set(calls.wrapping_add(1));
    }
}

/// What became of a stay that was added to a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    Exactly,
    /// To the right groups, but without its routine or culprit.
    Folded,
    Lost,
}

/// All zeros is an empty slot.
#[repr(C)]
pub struct Slot {
    pub generation: Shared<u64>,
    used: Shared<u64>,
    pub flags: Shared<u32>,
    /// Set in a process's first slot once a seccomp filter may punish the client's system calls.
    pub sandboxed: Shared<u32>,
    recent: [Shared<u16>; RECENT],
    /// Echoes of [`Op::Begin`](crate::protocol::Op::Begin), in a process's first slot.
    acks: [Shared<u64>; ACKS],
    /// The first cell of each bucket, plus one.
    buckets: [Shared<u16>; LEVELS * BUCKETS_PER_LEVEL],
    cells: [Cell; CELLS],
    _padding: [u64; 5],
}

const _: () = assert!(size_of::<Slot>() == SLOT_BYTES);

impl Slot {
    #[expect(clippy::new_without_default, reason = "a `Default` could not be const")]
    pub const fn new() -> Self {
        // SAFETY: every field is an integer.
        unsafe { core::mem::zeroed() }
    }

    #[inline(always)]
    pub fn add(&self, level: Level, key: Key, time_ns: u64, exclusive_ns: u64) -> Added {
        let mut added = Added::Exactly;
        let mut index = usize::from(self.bucket(level as usize, key).get()).wrapping_sub(1);
        if checked(&self.cells, index).is_none_or(|cell| cell.key() != key) {
            index = self.find_or_fold(level as usize, key);
        }
        let Some(cell) = checked(&self.cells, index) else { return Added::Lost };
        if cell.key() != key {
            added = Added::Folded;
        }
        cell.add(time_ns, exclusive_ns);
        self.announce(index as u16);
        added
    }

    /// Adds to a [`Kind::Counter`], whose cell has no times. False if there is no room for it.
    #[inline(always)]
    pub fn count(&self, key: Key, amount: u64) -> bool {
        let index = self.find(Level::OffCpu as usize, key, CELLS as u64);
        let Some(cell) = checked(&self.cells, index) else { return false };
        cell.calls.add(amount);
        self.announce(index as u16);
        true
    }

    /// Changes [`Slot::flags`] so that the owner's next boundary notices.
    #[inline(always)]
    pub fn set_flags(&self, flags: u32) {
        self.flags.set(flags);
        self.announce(u16::MAX);
    }

    #[inline(always)]
    pub fn ack(&self, cookie: u64) -> &Shared<u64> {
        &self.acks[cookie as usize % ACKS]
    }

    /// The cells in use.
    pub fn cells(&self) -> &[Cell] {
        &self.cells[..(self.used.get() as usize).min(CELLS)]
    }

    /// Visits, perhaps more than once, every cell that changed between two generations.
    ///
    /// For the owning thread alone: no update is half done while it runs. If the generation has
    /// moved again meanwhile, the caller must go on from `to`, and the ring is reused no sooner
    /// than it is abandoned for a scan.
    #[inline(always)]
    pub fn visit_changes(&self, from: u64, to: u64, mut visit: impl FnMut(usize, &Cell)) {
        let mut generation = from;
        if to.wrapping_sub(from) <= RECENT as u64 {
            while generation != to {
                let index = usize::from(self.recent[generation as usize % RECENT].get());
                if let Some(cell) = self.cells.get(index) {
                    visit(index, cell);
                }
                generation = generation.wrapping_add(1);
            }
        }
        if self.generation.get().wrapping_sub(from) > RECENT as u64 {
            self.cells().iter().enumerate().for_each(|(index, cell)| visit(index, cell));
        }
    }

    #[inline(always)]
    fn announce(&self, index: u16) {
        self.recent[self.generation.fetch_add(1) as usize % RECENT].set(index);
    }

    #[inline(always)]
    fn bucket(&self, level: usize, key: Key) -> &Shared<u16> {
        let hash = key.0.wrapping_mul(0x9e37_79b1) >> (32 - BUCKETS_PER_LEVEL.ilog2());
        &self.buckets[(level * BUCKETS_PER_LEVEL + hash as usize) % self.buckets.len()]
    }

    /// The index of the cell for `key` or for what it folds into; past the end if there is none.
    #[inline(never)]
    fn find_or_fold(&self, level: usize, key: Key) -> usize {
        let names_culprit =
            (key.is(Kind::RunQueue) || key.is(Kind::Preempted)) && key.id() >= culprit::FIRST_TASK;
        let limit = if names_culprit { CULPRIT_CELLS } else { NAMED_CELLS };
        match self.find(level, key, limit) {
            CELLS.. => self.find(level, key.with_id(Key::OTHER), CELLS as u64),
            index => index,
        }
    }

    #[inline(never)]
    fn find(&self, level: usize, key: Key, limit: u64) -> usize {
        let bucket = self.bucket(level, key);
        let mut link = usize::from(bucket.get());
        for _ in 0..LONGEST_CHAIN {
            let Some(cell) = checked(&self.cells, link.wrapping_sub(1)) else {
                if self.used.get() >= limit {
                    break;
                }
                let index = self.used.fetch_add(1) as usize;
                let Some(cell) = checked(&self.cells, index) else { break };
                cell.key.set(key);
                cell.next.set(bucket.get().into());
                bucket.set(index as u16 + 1);
                return index;
            };
            if cell.key() == key {
                return link - 1;
            }
            link = cell.next.get() as usize;
        }
        CELLS
    }
}
