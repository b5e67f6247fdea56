//! Remembers something for each place in the code, with no lock for threads or a fork to meet.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const BUCKETS: usize = 1024;

/// An address, and what is wanted of it.
type Key = (usize, usize);

struct Entry<T> {
    key: Key,
    value: T,
    next: *const Entry<T>,
}

/// It only grows, and is never freed.
pub struct AddressMap<T>([AtomicPtr<Entry<T>>; BUCKETS]);

impl<T: Copy + Send + Sync> AddressMap<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(std::ptr::null_mut()) }; _])
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<T> {
        // SAFETY: entries are complete before they are linked, and are never changed or freed.
        let entry = |entry: *const Entry<T>| unsafe { entry.as_ref() };
        let first = entry(self.bucket(key).load(Acquire));
        let mut entries = std::iter::successors(first, |previous| entry(previous.next));
        entries.find(|entry| entry.key == key).map(|entry| entry.value)
    }

    /// Two threads may add the same key, and either value then stands.
    pub fn insert(&self, key: Key, value: T) -> T {
        let entry = Box::into_raw(Box::new(Entry { key, value, next: std::ptr::null() }));
        let _ = self.bucket(key).fetch_update(AcqRel, Acquire, |first| {
            // SAFETY: the entry is this thread's until it is linked.
            unsafe { (*entry).next = first };
            Some(entry)
        });
        value
    }

    #[inline]
    fn bucket(&self, key: Key) -> &AtomicPtr<Entry<T>> {
        let hash = (key.0 ^ key.1.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.0[hash >> (usize::BITS - BUCKETS.ilog2())]
    }
}
