//! A thread's short waits, errors and I/O: a small cache, from which the rarer of two entries is
//! evicted to the daemon.
//!
//! A thread adds errors and I/O as it runs, and a wait is added for it before it runs again. So
//! there is one writer at a time.

use super::WaitKey;
use crate::ordering::barrier;
use crate::shared::{Shared, opaque};
use crate::stack::MULTIPLIER;

const SETS: usize = 16;

/// In [`WaitKey::flags`]: the sum is of failed calls, whose errno is the key's object.
pub const OF_ERRORS: u32 = 1 << 30;
/// Likewise: it is of I/O on that object.
pub const OF_IO: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct Sum {
    pub key: WaitKey,
    pub calls: u64,
    pub time_ns: u64,
    /// The longest of the waits, or the bytes of the I/O.
    pub extent: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct Entry {
    place: Shared<u64>,
    object: Shared<u64>,
    waker: Shared<u64>,
    site: Shared<u64>,
    routine: Shared<u32>,
    flags: Shared<u32>,
    calls: Shared<u64>,
    time_ns: Shared<u64>,
    extent: Shared<u64>,
}

impl Entry {
    #[inline(always)]
    fn holds(&self, key: &WaitKey) -> bool {
        (self.place.get() ^ key.place)
            | (self.object.get() ^ key.object)
            | (self.waker.get() ^ key.waker)
            | (self.site.get() ^ key.site)
            | u64::from((self.routine.get() ^ key.routine) | (self.flags.get() ^ key.flags))
            == 0
    }

    #[inline(always)]
    pub fn get(&self) -> Sum {
        let key = WaitKey {
            place: self.place.get(),
            object: self.object.get(),
            waker: self.waker.get(),
            site: self.site.get(),
            routine: self.routine.get(),
            flags: self.flags.get(),
        };
        Sum { key, calls: self.calls.get(), time_ns: self.time_ns.get(), extent: self.extent.get() }
    }

    /// A reader meets no calls under a key that is not theirs.
    #[inline(always)]
    fn begin(&self, key: &WaitKey) {
        self.calls.set(0);
        self.time_ns.set(0);
        self.extent.set(0);
        barrier();
        self.place.set(key.place);
        self.object.set(key.object);
        self.waker.set(key.waker);
        self.site.set(key.site);
        self.routine.set(key.routine);
        self.flags.set(key.flags);
        barrier();
    }
}

/// All zeros is empty.
#[derive(Default)]
#[repr(C)]
pub struct SumCache([[Entry; 2]; SETS]);

impl SumCache {
    /// Adds one event. `evict` gets the entry whose place that takes, if any.
    #[inline(always)]
    pub fn add(&self, key: &WaitKey, time_ns: u64, extent: u64, evict: impl FnOnce(&Entry)) {
        let word = key.place ^ key.object ^ key.waker ^ u64::from(key.routine) << 20;
        let [a, b] = &self.0[opaque(word.wrapping_mul(MULTIPLIER) >> 48) as usize % SETS];
        let entry = if a.holds(key) {
            a
        } else if b.holds(key) {
            b
        } else {
            let rarer = if a.calls.get() <= b.calls.get() { a } else { b };
            if rarer.calls.get() != 0 {
                evict(rarer);
            }
            rarer.begin(key);
            rarer
        };
        let before = entry.extent.get();
        let is_io = key.flags & OF_IO != 0;
        entry.extent.set(if is_io { before.wrapping_add(extent) } else { before.max(extent) });
        entry.time_ns.add(time_ns);
        entry.calls.add(1);
    }

    pub fn sums(&self) -> impl Iterator<Item = Sum> {
        self.0.iter().flatten().map(Entry::get).filter(|sum| sum.calls != 0)
    }
}
