//! Lists what was charged after which boundary, for finding what a slow call has cost.

use ktau_common::slot::{EVENT_COUNTERS, Reading};

use super::arena::{Arena, Backing};
use super::layout::{Charge, EngineLoss, Offset};
use crate::Key;

/// A boundary can add every event counter, and again if the scan is interrupted.
pub(super) const HEADROOM: u32 = 2 * EVENT_COUNTERS as u32;

#[derive(Clone, Copy, Default)]
pub(super) struct ChargeLog {
    /// How many calls to keep for each function.
    pub keep: u32,
    pub first: Offset,
    pub len: u32,
    /// 0 while no calls are kept.
    pub capacity: u32,
}

impl ChargeLog {
    pub fn new<B: Backing>(arena: &mut Arena<B>, keep: u32) -> Option<Self> {
        match keep {
            0 => Some(Self::default()),
            _ => Self { keep, ..Self::default() }.moved(arena, 2 * HEADROOM),
        }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.keep != 0
    }

    #[inline(always)]
    pub fn is_nearly_full(&self) -> bool {
        self.is_on() && self.len + HEADROOM > self.capacity
    }

    #[inline(always)]
    pub fn append<B: Backing>(
        &mut self,
        arena: &mut Arena<B>,
        at_ns: u64,
        key: Key,
        reading: Reading,
    ) {
        if self.len == self.capacity {
            return arena.header().losses[EngineLoss::Overflowed as usize] += 1;
        }
        *arena.at(self.place(self.len)) = Charge { at_ns, key: key.0.into(), reading };
        self.len += 1;
    }

    #[inline(always)]
    pub fn place(&self, index: u32) -> Offset {
        self.first + index * size_of::<Charge>() as u32
    }

    pub fn entries<'a, B: Backing>(&self, arena: &'a mut Arena<B>) -> &'a mut [Charge] {
        arena.slice_mut(self.first as usize, self.len as usize)
    }

    pub fn moved<B: Backing>(self, arena: &mut Arena<B>, capacity: u32) -> Option<Self> {
        let first = arena.push_scratch(capacity as usize * size_of::<Charge>())?;
        let moved = Self { first, capacity, ..self };
        for index in 0..self.len {
            *arena.at::<Charge>(moved.place(index)) = *arena.get(self.place(index));
        }
        Some(moved)
    }
}

#[inline(always)]
pub(super) fn add(sum: &mut Reading, reading: Reading) {
    sum.calls = sum.calls.wrapping_add(reading.calls);
    sum.time_ns = sum.time_ns.wrapping_add(reading.time_ns);
    sum.exclusive_ns = sum.exclusive_ns.wrapping_add(reading.exclusive_ns);
}
