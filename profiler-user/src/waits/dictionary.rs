//! What the kernel's ids stand for, in bounded memory.

use foldhash::HashMap;

/// With this many ids a dictionary begins anew, and drops those that it has not met since the last
/// time. The peers of a server are mostly never met again.
const MAX_IDS: usize = 16_384;

pub struct Dictionary<T> {
    recent: HashMap<u64, T>,
    older: HashMap<u64, T>,
}

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        Self { recent: HashMap::default(), older: HashMap::default() }
    }
}

impl<T: Clone> Dictionary<T> {
    /// True if it has begun anew, and the kernel must no longer take any id for known.
    pub fn insert(&mut self, id: u64, value: T) -> bool {
        let is_full = self.recent.len() >= MAX_IDS;
        if is_full {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id, value);
        is_full
    }

    pub fn get(&self, id: u64) -> Option<T> {
        self.recent.get(&id).or_else(|| self.older.get(&id)).cloned()
    }

    pub fn entries(&self) -> usize {
        self.recent.len() + self.older.len()
    }
}
