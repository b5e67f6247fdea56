//! A thread's published counters: one event counter for each [`Key`] that it has met.
//!
//! Only eBPF programs write a slot. Each event counter belongs to one [`Level`], so its writer is
//! never interrupted by another writer, and is double-buffered: the writer fills the idle buffer,
//! then advances the call count, whose lowest bit selects the buffer. A reader never writes and
//! never sees half an update. Every update also advances the slot's generation and leaves the event
//! counter's index in a short ring, so that a reader finds what changed without a scan.

use crate::key::{Key, culprit};
use crate::ordering::barrier;
use crate::shared::{Shared, checked};

/// Where pages have 4 KiB, a thread can map its own slot alone.
pub const SLOT_BYTES: usize = 5 * 4096;
/// Slots in each BPF array.
pub const CHUNK_SLOTS: u32 = 64;
pub const MAX_CHUNKS: u32 = 2048;

pub const EVENT_COUNTERS: usize = 400;
/// Past this many event counters, further routines fold into [`Key::OTHER`], which the rest are
/// kept for.
const NAMED_COUNTERS: u64 = 360;
/// Past this many event counters, further waits go without their culprit.
const CULPRIT_COUNTERS: u64 = 256;
/// Past this many, a new culprit is named only for a share of this length, so that the many tasks
/// that run for an instant leave room for those that matter.
const TINY_SHARE_COUNTERS: u64 = 128;
const TINY_SHARE_NS: u64 = 50_000;
/// A tiny share gets a name all the same, with a chance of its length in 2^19 ns. So a task that
/// runs briefly but often is named after about half a millisecond of its time.
const TINY_SHARE_ODDS_BITS: u32 = 19;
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

bitflags::bitflags! {
    /// While any of these is set, the client records nothing. Clients see their numbers.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct SlotFlags: u32 {
        /// A vfork child is running in this thread's memory, and must record nothing.
        const IN_VFORK = 1;
        /// The thread has forbidden itself the cycle counter, so reading the clock would kill it.
        const NO_CLOCK = 2;
        /// The vfork may be over. [`Op::Refresh`](crate::protocol::Op::Refresh) finds out.
        const NEEDS_REFRESH = 4;
    }
}

/// An event counter's figures at one instant.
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
pub struct EventCounter {
    key: Shared<Key>,
    /// The next event counter in its bucket, plus one.
    next: Shared<u32>,
    calls: Shared<u64>,
    buffers: [Times; 2],
}

impl EventCounter {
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
        barrier();
        self.calls.set(calls.wrapping_add(1));
        // The next update overwrites the buffer that a reader may still be at.
        barrier();
    }
}

/// All zeros is an empty slot.
#[repr(C)]
pub struct Slot {
    pub generation: Shared<u64>,
    used: Shared<u64>,
    pub flags: Shared<SlotFlags>,
    /// Set in a process's first slot once a seccomp filter may punish the client's system calls.
    pub sandboxed: Shared<u32>,
    recent: [Shared<u16>; RECENT],
    /// Echoes of [`Op::Begin`](crate::protocol::Op::Begin), in a process's first slot.
    acks: [Shared<u64>; ACKS],
    /// The first event counter of each bucket, plus one.
    buckets: [Shared<u16>; LEVELS * BUCKETS_PER_LEVEL],
    counters: [EventCounter; EVENT_COUNTERS],
    _padding: [Shared<u64>; 5],
}

const _: () = assert!(size_of::<Slot>() == SLOT_BYTES);

impl Slot {
    #[expect(clippy::new_without_default, reason = "a `Default` could not be const")]
    pub const fn new() -> Self {
        // SAFETY: every field is an integer.
        unsafe { core::mem::zeroed() }
    }

    /// Returns the key that it went to: its own or, if there is no room for that, one of the same
    /// groups without its routine or culprit. [`Key::NONE`] if it is lost.
    #[inline(always)]
    pub fn add(&self, level: Level, key: Key, time_ns: u64, exclusive_ns: u64) -> Key {
        let search = || self.find_or_fold(level as usize, key, time_ns);
        self.add_with(level, key, time_ns, exclusive_ns, search)
    }

    /// [`Slot::add`], for a caller with a way of its own to call [`Slot::find_or_fold`].
    #[inline(always)]
    pub fn add_with(
        &self,
        level: Level,
        key: Key,
        time_ns: u64,
        exclusive_ns: u64,
        search: impl FnOnce() -> usize,
    ) -> Key {
        let mut index = usize::from(self.bucket(level as usize, key).get()).wrapping_sub(1);
        if checked(&self.counters, index).is_none_or(|counter| counter.key() != key) {
            index = search();
        }
        let Some(counter) = checked(&self.counters, index) else { return Key::NONE };
        counter.add(time_ns, exclusive_ns);
        self.announce(index as u16);
        counter.key()
    }

    /// Adds to a [`Counter`](crate::key::Kind::Counter), whose event counter has no times. False if there is no room for
    /// it.
    #[inline(always)]
    pub fn count(&self, key: Key, amount: u64) -> bool {
        let index = self.find(Level::OffCpu as usize, key, EVENT_COUNTERS as u64);
        let Some(counter) = checked(&self.counters, index) else { return false };
        counter.calls.add(amount);
        self.announce(index as u16);
        true
    }

    /// Changes [`Slot::flags`] so that the owner's next boundary notices.
    #[inline(always)]
    pub fn set_flags(&self, flags: SlotFlags) {
        self.flags.set(flags);
        self.announce(u16::MAX);
    }

    #[inline(always)]
    pub fn ack(&self, cookie: u64) -> &Shared<u64> {
        &self.acks[cookie as usize % ACKS]
    }

    /// The event counters in use.
    pub fn counters(&self) -> &[EventCounter] {
        &self.counters[..(self.used.get() as usize).min(EVENT_COUNTERS)]
    }

    /// Visits, perhaps more than once, every event counter that changed between two generations.
    ///
    /// For the owning thread alone: no update is half done while it runs. If the generation has
    /// moved again meanwhile, the caller must go on from `to`, and the ring is reused no sooner
    /// than it is abandoned for a scan.
    #[inline(always)]
    pub fn visit_changes(&self, from: u64, to: u64, mut visit: impl FnMut(usize, &EventCounter)) {
        let mut generation = from;
        if to.wrapping_sub(from) <= RECENT as u64 {
            while generation != to {
                let index = usize::from(self.recent[generation as usize % RECENT].get());
                if let Some(counter) = self.counters.get(index) {
                    visit(index, counter);
                }
                generation = generation.wrapping_add(1);
            }
        }
        if self.generation.get().wrapping_sub(from) > RECENT as u64 {
            for (index, counter) in self.counters().iter().enumerate() {
                visit(index, counter);
            }
        }
    }

    #[inline(always)]
    fn announce(&self, index: u16) {
        self.recent[self.generation.take_number() as usize % RECENT].set(index);
    }

    #[inline(always)]
    fn bucket(&self, level: usize, key: Key) -> &Shared<u16> {
        let hash = key.0.wrapping_mul(0x9e37_79b1) >> (32 - BUCKETS_PER_LEVEL.ilog2());
        &self.buckets[(level * BUCKETS_PER_LEVEL + hash as usize) % self.buckets.len()]
    }

    /// The index of the event counter for `key` or for what it folds into; past the end if there is
    /// none.
    #[inline(always)]
    pub fn find_or_fold(&self, level: usize, key: Key, time_ns: u64) -> usize {
        let names_task = (culprit::FIRST_TASK..culprit::FOLDED).contains(&key.id());
        let (limit, fallback) = match key.is_wait_for_cpu() && names_task {
            true if time_ns < TINY_SHARE_NS => (self.tiny_share_limit(time_ns), culprit::UNNAMED),
            true => (CULPRIT_COUNTERS, culprit::FOLDED),
            false => (NAMED_COUNTERS, Key::OTHER),
        };
        match self.find(level, key, limit) {
            EVENT_COUNTERS.. => self.find(level, key.with_id(fallback), EVENT_COUNTERS as u64),
            index => index,
        }
    }

    #[inline(always)]
    fn tiny_share_limit(&self, time_ns: u64) -> u64 {
        let random = self.generation.get().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let is_chosen = random >> (64 - TINY_SHARE_ODDS_BITS) < time_ns;
        if is_chosen { CULPRIT_COUNTERS } else { TINY_SHARE_COUNTERS }
    }

    #[inline(never)]
    fn find(&self, level: usize, key: Key, limit: u64) -> usize {
        let bucket = self.bucket(level, key);
        let mut link = usize::from(bucket.get());
        for _ in 0..LONGEST_CHAIN {
            let Some(counter) = checked(&self.counters, link.wrapping_sub(1)) else {
                if self.used.get() >= limit {
                    break;
                }
                let index = self.used.take_number() as usize;
                let Some(counter) = checked(&self.counters, index) else { break };
                counter.key.set(key);
                counter.next.set(bucket.get().into());
                bucket.set(index as u16 + 1);
                return index;
            };
            if counter.key() == key {
                return link - 1;
            }
            link = counter.next.get() as usize;
        }
        EVENT_COUNTERS
    }
}
