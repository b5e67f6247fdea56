//! TAU's groups of timers, which a program can switch off.
//!
//! A group is a mask, and a timer is recorded while any of its bits is enabled. A site's flags hold
//! the index of its mask. Threads look at that only on their slow path, which they take while any
//! bit is disabled.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ktau_core::engine::site::flag;

use super::controls;

pub const ALL: u64 = u64::MAX;
const SHIFT: u32 = flag::TAU_GROUP.trailing_zeros();

static DISABLED: AtomicU64 = AtomicU64::new(0);
/// The first is never used: a site without an index is in every group.
static MASKS: [AtomicU64; 1 << flag::TAU_GROUP.count_ones()] = [const { AtomicU64::new(0) }; _];

/// `None` if there are too many different masks.
pub fn flags_of(mask: u64) -> Option<u32> {
    if mask == ALL {
        return Some(0);
    }
    let takes = |place: &AtomicU64| match place.load(Relaxed) {
        0 => place.compare_exchange(0, mask, SeqCst, SeqCst).map_or_else(|it| it == mask, |_| true),
        known => known == mask,
    };
    MASKS[1..].iter().position(takes).map(|index| (index as u32 + 1) << SHIFT)
}

pub fn mask_of(flags: u32) -> u64 {
    match flags >> SHIFT {
        0 => ALL,
        index => MASKS[index as usize].load(Relaxed),
    }
}

pub fn set_enabled(mask: u64, enabled: bool) {
    let change = |disabled| Some(if enabled { disabled & !mask } else { disabled | mask });
    let (Ok(before) | Err(before)) = DISABLED.fetch_update(SeqCst, SeqCst, change);
    if (before == 0) != (change(before) == Some(0)) {
        controls::alert_threads();
    }
}

pub fn is_any_disabled() -> bool {
    DISABLED.load(Relaxed) != 0
}

#[inline]
pub fn allows(flags: u32) -> bool {
    !is_any_disabled() || mask_of(flags) & !DISABLED.load(Relaxed) != 0
}
