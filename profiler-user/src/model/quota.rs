//! Bounds the memory that waits for one user's aggregators and clients, over all of their sessions.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ktau_core::units;

/// For what the tracker has taken from the stream, and an aggregator has yet to read.
const STREAM_BYTES: u64 = 160 << 20;
const ENTRY_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub struct MemoryQuotas {
    /// For what else an aggregator has yet to read, such as the ends of threads. None of that can
    /// be dropped, so `ktaud serve` ends the sessions instead.
    pub entries: MemoryQuota,
    pub stream: MemoryQuota,
    /// For events that wait for their turn or for their reader, and for the names in a trace.
    pub trace: MemoryQuota,
    /// For the call trees that aggregators keep. `ktaud serve` ends the sessions when it is spent.
    pub profiles: MemoryQuota,
}

impl MemoryQuotas {
    pub fn new(trace_bytes: u64, profile_bytes: u64) -> Self {
        let quota = |limit| MemoryQuota { limit, used: Arc::default() };
        Self {
            entries: quota(ENTRY_BYTES),
            stream: quota(STREAM_BYTES),
            trace: quota(trace_bytes),
            profiles: quota(profile_bytes),
        }
    }

    /// Why the user's sessions must end, if they must.
    pub fn overrun(&self) -> Option<String> {
        if self.entries.is_spent() {
            let cause = "your runs made threads faster than ktaud could account for them: leave \
                out --trace, or use `sudo ktaud`";
            return Some(cause.to_owned());
        }
        self.profiles.is_spent().then(|| {
            format!(
                "your runs' call trees take more than {}: use fewer distinct names, or ask the \
                 administrator to raise --max-profile-memory",
                units::bytes(self.profiles.limit)
            )
        })
    }
}

impl Default for MemoryQuotas {
    /// For a run of root's.
    fn default() -> Self {
        Self::new(4 << 30, u64::MAX)
    }
}

/// Its clones share one account. A charge is never refused: ask [`MemoryQuota::is_spent`].
#[derive(Clone)]
pub struct MemoryQuota {
    pub limit: u64,
    used: Arc<AtomicU64>,
}

impl MemoryQuota {
    pub fn is_spent(&self) -> bool {
        self.used.load(Relaxed) > self.limit
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { used: Arc::clone(&self.used), bytes: 0 };
        charge.add(bytes);
        charge
    }
}

/// Counts against its memory quota until it is dropped.
#[derive(Default)]
pub struct Charge {
    used: Arc<AtomicU64>,
    bytes: u64,
}

impl Charge {
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        self.used.fetch_add(bytes as u64, Relaxed);
    }

    pub fn refund(&mut self, bytes: usize) {
        let bytes = self.bytes.min(bytes as u64);
        self.bytes -= bytes;
        self.used.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}
