//! What a thread's resets have left of its figures. A reset clears one engine, and not what the
//! thread did before its first region or its last exec.

use ktau_core::driver::ThreadBuilder;
use ktau_core::model::profile::Thread;

/// For each engine that was reset: the thread's resets up to the engine's end, and all before it.
#[derive(Clone, Default)]
pub struct Resets(Vec<(u64, ThreadBuilder)>);

impl Resets {
    pub fn count(&self) -> u64 {
        self.0.last().map_or(0, |(count, _)| *count)
    }

    pub fn add_engine(&mut self, resets: u64, before: ThreadBuilder) {
        self.0.push((self.count().saturating_add(resets), before));
    }

    /// What the first reset after so many has left.
    pub fn kept_after(self, resets: u64) -> Option<Thread> {
        let (_, kept) = self.0.into_iter().find(|(count, _)| *count > resets)?;
        Some(kept.finish(Thread::default()))
    }
}
