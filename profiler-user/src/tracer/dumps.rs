//! Snapshots that a program asks for. However often it asks, one at a time is made.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Tracer;
use crate::ledger::Occasion;

const SPACING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Dumps {
    /// Has a reference for each snapshot that is still on its way.
    pub unread: Arc<()>,
    is_wanted: bool,
    last: Option<Instant>,
}

impl Dumps {
    fn claim(&mut self) -> bool {
        let is_due = self.is_wanted
            && Arc::strong_count(&self.unread) == 1
            && self.last.is_none_or(|last| last.elapsed() >= SPACING);
        if is_due {
            (self.is_wanted, self.last) = (false, Some(Instant::now()));
        }
        is_due
    }
}

impl Tracer {
    pub(super) fn on_dump(&mut self, pid: u32) {
        if let Some(session) = self.follower_of(pid).and_then(|id| self.sessions.get_mut(&id)) {
            session.dumps.is_wanted = true;
        }
    }

    pub fn grant_dumps(&mut self) {
        let due = self.sessions.iter_mut().filter_map(|(&id, it)| it.dumps.claim().then_some(id));
        for id in due.collect::<Vec<_>>() {
            self.snapshot(id, Occasion::Requested);
        }
    }
}
