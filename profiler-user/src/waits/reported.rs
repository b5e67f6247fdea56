//! What a thread's last interval has had already, and the kernel has yet to send.

use foldhash::HashMap;
use ktau_common::wait::WaitKey;
use ktau_common::wait::sums::{OF_IO, Sum};

#[derive(Default)]
pub struct Reported {
    sums: HashMap<WaitKey, Sum>,
    /// When the thread was found asleep, and for how long it had been so.
    sleep: Option<(u64, u64)>,
    events_lost: u64,
}

impl Reported {
    /// What is new in a sum that the kernel has evicted.
    pub fn of_evicted(&mut self, sum: Sum) -> Sum {
        self.sums.remove(&sum.key).map_or(sum, |old| since(sum, &old))
    }

    /// What is new in one that it still holds. One that has shrunk was evicted just now, and what
    /// came after that is left for the next interval.
    pub fn of_cached(&mut self, sum: Sum) -> Option<Sum> {
        let old = self.sums.entry(sum.key).or_insert(Sum { key: sum.key, ..Sum::default() });
        (sum.calls > old.calls).then(|| since(sum, &std::mem::replace(old, sum)))
    }

    /// How much of a wait that began then has been reported. It has ended, or is noted anew.
    pub fn of_wait(&mut self, start_ns: u64) -> Option<u64> {
        self.sleep.take().filter(|&(found_ns, _)| start_ns < found_ns).map(|(_, time_ns)| time_ns)
    }

    pub fn note_sleep(&mut self, found_ns: u64, time_ns: u64) {
        self.sleep = Some((found_ns, time_ns));
    }

    pub fn of_lost(&mut self, events: u64) -> u64 {
        events.saturating_sub(std::mem::replace(&mut self.events_lost, events))
    }
}

/// The longest of the new waits is not known, and is at most the longest of all.
fn since(sum: Sum, old: &Sum) -> Sum {
    let is_io = sum.key.flags & OF_IO != 0;
    Sum {
        key: sum.key,
        calls: sum.calls.saturating_sub(old.calls),
        time_ns: sum.time_ns.saturating_sub(old.time_ns),
        extent: if is_io { sum.extent.saturating_sub(old.extent) } else { sum.extent },
    }
}
