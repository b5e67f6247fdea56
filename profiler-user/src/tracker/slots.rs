//! Who has which slot, and how many must be ready for new threads.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ktau_common::id::SlotId;

use super::kernel::Kernel;
use crate::bpf::slots::Owner;

/// The eBPF side cannot wait for a slot. So as many are kept free as threads were born in this
/// long, which is the pause of the daemon's that a burst of births then outlasts.
const PAUSE: Duration = Duration::from_millis(500);
const LEAST_FREE: usize = 512;
/// 120 MiB, which is never given back.
const MOST_FREE: usize = 6144;

/// A slot that is in use, until the last clone is dropped.
#[derive(Clone)]
pub struct Lease(Rc<Leased>);

struct Leased {
    id: SlotId,
    is_private: bool,
    pool: Rc<Pool>,
}

#[derive(Default)]
struct Pool {
    private_leases: Cell<usize>,
    /// Not yet given back to the kernel side.
    returned: RefCell<Vec<SlotId>>,
}

impl Lease {
    pub fn id(&self) -> SlotId {
        self.0.id
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        self.pool.private_leases.update(|count| count - usize::from(self.is_private));
        self.pool.returned.borrow_mut().push(self.id);
    }
}

#[derive(Default)]
pub struct SlotSupply {
    pool: Rc<Pool>,
    /// How many threads were born since when, which is at most [`PAUSE`] before the last of them.
    births: usize,
    births_since: Option<Instant>,
}

impl SlotSupply {
    /// For a slot that the eBPF side has taken. `None` for a shared one, which had its lease from
    /// the start.
    pub fn lease_private(&self, kernel: &impl Kernel, id: Option<SlotId>) -> Option<Lease> {
        let id = id.filter(|&id| kernel.is_private_slot(id))?;
        self.pool.private_leases.update(|count| count + 1);
        Some(Lease(Rc::new(Leased { id, is_private: true, pool: Rc::clone(&self.pool) })))
    }

    pub fn lease_shared(&self, kernel: &mut impl Kernel, owner: Owner) -> Result<Lease> {
        self.give_back(kernel);
        let id = kernel.take_shared_slot(owner)?;
        Ok(Lease(Rc::new(Leased { id, is_private: false, pool: Rc::clone(&self.pool) })))
    }

    pub fn count_birth(&mut self, now: Instant) {
        if self.births_since.is_none_or(|since| now.duration_since(since) > PAUSE) {
            (self.births, self.births_since) = (0, Some(now));
        }
        self.births += 1;
    }

    /// Frees the slots whose leases have ended, and makes more if too few are free.
    pub fn replenish(&self, kernel: &mut impl Kernel) -> Result<()> {
        self.give_back(kernel);
        kernel.grow_private_slots(self.pool.private_leases.get() + self.wanted_free())
    }

    pub fn give_back(&self, kernel: &mut impl Kernel) {
        for id in self.pool.returned.borrow_mut().drain(..) {
            kernel.release_slot(id);
        }
    }

    fn wanted_free(&self) -> usize {
        self.births.clamp(LEAST_FREE, MOST_FREE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_births_in_quick_succession_take_more_slots() {
        let wanted = |births: u32, gap: Duration| {
            let (mut supply, start) = (SlotSupply::default(), Instant::now());
            (0..births).for_each(|nth| supply.count_birth(start + gap * nth));
            supply.wanted_free()
        };
        assert_eq!(wanted(10_000, Duration::from_millis(10)), LEAST_FREE);
        assert_eq!(wanted(1000, Duration::from_micros(100)), 1000);
        assert_eq!(wanted(10_000, Duration::from_micros(10)), MOST_FREE);
    }
}
