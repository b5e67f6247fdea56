//! Reads the clock and the kernel's counters as of one instant.

use std::hint::cold_path;

use ktau_common::slot::Slot;
use ktau_core::engine::Charger;
use ktau_core::os::clock::Clock;

use crate::process::memory::{ArenaMemory, Mapped};

/// Under an interrupt storm, what is left over goes to the next boundary.
pub const MAX_ATTEMPTS: u32 = 16;

pub struct KernelReader {
    pub slot: Mapped<Slot>,
    /// The slot's generation whose changes have been charged.
    pub seen: u64,
    pub clock: Clock,
}

impl KernelReader {
    /// The time, if there is nothing else to charge.
    #[inline(always)]
    pub fn quiet_now_ns(&self) -> Option<u64> {
        // The first test keeps a thread that has lost its clock from reading it.
        if self.slot.generation.get() == self.seen
            && let Some(now_ns) = self.clock.try_now_ns()
            && self.slot.generation.get() == self.seen
        {
            return Some(now_ns);
        }
        cold_path();
        None
    }

    #[inline(always)]
    pub fn catch_up(&mut self, charger: &mut Charger<ArenaMemory>) {
        let mut attempts = 0;
        loop {
            let generation = self.slot.generation.get();
            self.slot.visit_changes(self.seen, generation, |index, counter| {
                charger.charge_counter(index, counter);
            });
            self.seen = generation;
            let now_ns = self.clock.now_ns();
            attempts += 1;
            if self.slot.generation.get() == generation || attempts == MAX_ATTEMPTS {
                return charger.advance(now_ns);
            }
        }
    }
}
