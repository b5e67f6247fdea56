//! What the tracker tells a session's aggregator.

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use ktau_common::id::{CulpritId, Handle};
use ktau_common::message::StreamRecord;
use ktau_common::slot::Reading;
use ktau_core::Key;
use ktau_core::model::event::Cause;
use ktau_core::model::finished_threads::Place;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Thread;
use ktau_launch::publisher::Occasion;

use super::quota::Charge;
use super::stacks::{Pending, PendingStacks};
use super::waits::RawWaits;

/// The part of a thread's life that it spent in one slot.
#[derive(Clone, Default)]
pub struct Segment {
    /// On the kernel's clock.
    pub since_ns: u64,
    /// Without `own_ns`, which the client spent talking to the daemon.
    pub wall_ns: u64,
    pub own_ns: u64,
    pub events: Vec<(Key, Reading)>,
    /// The memory in which the client kept its call tree meanwhile.
    pub arena: Option<Arc<File>>,
    /// When it was read, if the thread goes on in it. Its call tree then goes on too.
    pub read_at: Option<Instant>,
}

impl Segment {
    /// Extends the one segment that stands for all of a thread's so far.
    pub fn add_to_life<'a>(&self, life: &'a mut Option<Self>) -> &'a Self {
        let life = life.get_or_insert_with(|| Self { since_ns: self.since_ns, ..Self::default() });
        life.wall_ns = life.wall_ns.saturating_add(self.wall_ns).saturating_add(self.own_ns);
        life.events.extend(&self.events);
        life
    }

    pub fn end_ns(&self) -> u64 {
        self.since_ns + self.wall_ns + self.own_ns
    }
}

/// A thread as it is now, or was at its end.
#[derive(Clone)]
pub struct ThreadReading {
    pub handle: Handle,
    pub place: Place,
    /// All but its costs.
    pub thread: Thread,
    pub segment: Segment,
    pub stacks: Option<PendingStacks>,
    pub waits: Option<Pending<RawWaits>>,
}

pub struct Snapshot {
    pub occasion: Occasion,
    /// Lets the tracker count the snapshots that are waiting.
    pub unread: Arc<()>,
    pub live: Vec<ThreadReading>,
    pub duration_ns: u64,
    pub steal_ns: Option<u64>,
    /// The totals so far of losses that belong to no one thread.
    pub losses: Vec<(Loss, u64)>,
}

/// Records of the stream, in each thread's order.
pub struct Batch {
    pub records: Vec<StreamRecord>,
    pub _charge: Charge,
}

pub enum Entry {
    /// Comes before the first record of a thread's stream. Its last comes before its end.
    Streaming {
        handle: Handle,
        started_ns: u64,
    },
    Stream(Batch),
    /// The memory in which a thread's client keeps the nodes that it announces from now on.
    Announcing(Handle, Arc<File>),
    Trace(TraceEntry),
    Losses(Loss, u64),
    /// A child process starts with all that its parent thread had.
    Inherited {
        child: Handle,
        parent: Handle,
    },
    Moved(Handle, Segment),
    Ended(Box<ThreadReading>),
    Culprit(CulpritId, Cause),
    Warning(String),
    Snapshot(Snapshot),
    /// Pays for the entry before it, until that has been read.
    Charge {
        _charge: Charge,
    },
}

/// What the tracker tells for a trace alone.
pub enum TraceEntry {
    Started(Handle, Place, Box<Thread>),
    /// The memory of the segment that the thread is about to move to.
    Registered(Handle, Arc<File>),
}
