//! Remembers the keys of names that never change, by their address, so that `ktau_start` and
//! `ktau_stop` need not read a literal.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

const ENTRIES: usize = 248;

/// An entry is never replaced. A name whose two places are taken is read each time.
pub struct NameKeys([Entry; ENTRIES + 1]);

struct Entry {
    address: AtomicUsize,
    /// 0 until it has been stored.
    key: AtomicU64,
}

impl NameKeys {
    pub const fn new() -> Self {
        Self([const { Entry { address: AtomicUsize::new(0), key: AtomicU64::new(0) } }; _])
    }

    #[inline(always)]
    pub fn get(&self, name: *const c_char) -> Option<u64> {
        let entry =
            self.places(name).iter().find(|entry| entry.address.load(Relaxed) == name.addr())?;
        Some(entry.key.load(Relaxed)).filter(|&key| key != 0)
    }

    /// The text at `name` must never change.
    pub fn insert(&self, name: *const c_char, key: u64) {
        for entry in self.places(name) {
            if entry.address.load(Relaxed) == 0
                && entry.address.compare_exchange(0, name.addr(), Relaxed, Relaxed).is_ok()
            {
                return entry.key.store(key, Relaxed);
            }
        }
    }

    #[inline(always)]
    fn places(&self, name: *const c_char) -> &[Entry] {
        let hash = (name.addr() as u32).wrapping_mul(0x9e37_79b1);
        let first = (hash as usize * ENTRIES) >> 32;
        &self.0[first..first + 2]
    }
}
