//! A thread's costs by stack and key: a small cache, from which the rarer of two entries is evicted
//! to the daemon. So it is never full, and the kernel's memory does not grow with the program.

use super::{MULTIPLIER, StackId};
use crate::key::{Key, Kind};
use crate::shared::Shared;
use crate::slot::{Level, Reading};

const SETS: usize = 64;

/// What the spans with one key add up to at one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct StackCost {
    pub stack: StackId,
    /// A [`Key`], or a [`sample_key`].
    pub key: u32,
    pub calls: u32,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

impl StackCost {
    pub fn reading(&self) -> Reading {
        Reading { calls: self.calls.into(), time_ns: self.time_ns, exclusive_ns: self.exclusive_ns }
    }
}

/// The key of samples of user time. Sessions may sample at different rates, and each takes its own.
#[inline(always)]
pub const fn sample_key(period_ns: u64) -> Key {
    Key::new(Kind::Counter, (period_ns / 1000) as u32)
}

/// The key of the samples that found the thread in the kernel, from that of the others.
#[inline(always)]
pub const fn kernel_sample_key(sample_key: Key) -> Key {
    sample_key.nested_if(true)
}

#[derive(Default)]
#[repr(C)]
struct Entry {
    stack: Shared<StackId>,
    key: Shared<u32>,
    calls: Shared<u32>,
    time_ns: Shared<u64>,
    exclusive_ns: Shared<u64>,
}

impl Entry {
    #[inline(always)]
    fn holds(&self, cost: &StackCost) -> bool {
        self.stack.get() == cost.stack && self.key.get() == cost.key
    }

    #[inline(always)]
    fn get(&self) -> StackCost {
        StackCost {
            stack: self.stack.get(),
            key: self.key.get(),
            calls: self.calls.get(),
            time_ns: self.time_ns.get(),
            exclusive_ns: self.exclusive_ns.get(),
        }
    }

    #[inline(always)]
    fn set(&self, cost: &StackCost) {
        self.stack.set(cost.stack);
        self.key.set(cost.key);
        self.calls.set(cost.calls);
        self.time_ns.set(cost.time_ns);
        self.exclusive_ns.set(cost.exclusive_ns);
    }
}

/// All zeros is empty. Each [`Level`] has sets of its own, so no writer interrupts another.
#[repr(C)]
pub struct CostCache([[Entry; 2]; SETS]);

impl Default for CostCache {
    fn default() -> Self {
        Self(core::array::from_fn(|_| Default::default()))
    }
}

impl CostCache {
    /// Adds one span of a [`Level`]. If that takes another entry's place, `cost` becomes what was evicted, which
    /// the result says. `before_eviction` is then called while the cache still has it.
    #[inline(always)]
    pub fn add(&self, level: usize, cost: &mut StackCost, before_eviction: impl FnOnce()) -> bool {
        let (first, mask) = match level {
            _ if level == Level::Task as usize => (0, 31),
            _ if level == Level::OffCpu as usize => (32, 15),
            _ if level == Level::Softirq as usize => (48, 7),
            _ => (56, 7),
        };
        let hash = (cost.stack.0 ^ u64::from(cost.key)).wrapping_mul(MULTIPLIER) >> 48;
        let [a, b] = &self.0[crate::shared::opaque(first + (hash as usize & mask)) % SETS];
        let is_first = a.holds(cost) || !b.holds(cost) && a.calls.get() <= b.calls.get();
        let entry = if is_first { a } else { b };
        let calls = entry.calls.get();
        if calls == 0 {
            entry.set(cost);
            return false;
        }
        if entry.holds(cost) && calls != u32::MAX {
            entry.calls.set(calls + 1);
            entry.time_ns.add(cost.time_ns);
            entry.exclusive_ns.add(cost.exclusive_ns);
            return false;
        }
        before_eviction();
        let evicted = entry.get();
        entry.set(cost);
        *cost = evicted;
        true
    }

    pub fn costs(&self) -> impl Iterator<Item = StackCost> {
        self.0.iter().flatten().map(Entry::get).filter(|cost| cost.calls != 0)
    }
}
