//! A followed process.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use ktau_common::id::{Handle, SessionId, SlotId};
use ktau_common::protocol::AttachState;
use ktau_common::task::{TaskOptions, TaskTraits};

use super::kernel::Kernel;
use super::session::Session;
use super::slots::Lease;
use super::thread::Offer;

/// A thread with one of these must not run the client's slow paths.
pub const RESTRICTED: TaskTraits = TaskTraits::SANDBOXED.union(TaskTraits::NO_CLOCK);

pub struct Process {
    pub session: SessionId,
    pub serial: u64,
    pub threads: BTreeSet<Handle>,
    /// How many of them have a shared slot.
    pub recorders: usize,
    pub program: Program,
    /// When it is next inspected, and how long a wait that was.
    pub next_inspection: Option<(Instant, Duration)>,
}

/// What is known of a process until it execs.
#[derive(Default)]
pub struct Program {
    pub serial: u64,
    /// Once its environment has been read.
    pub rank: Option<Option<u32>>,
    pub is_linked: bool,
    /// Where the kernel side answers its client. None until a thread has registered.
    pub process_slot: Option<SlotId>,
    /// Slots that it may go on reading, whichever thread had them.
    pub held_slots: Vec<Lease>,
    /// What threads that have ended left mapped for later ones.
    pub spares: HashMap<SlotId, Offer>,
    /// The token of the other daemon's session that it records for.
    pub records_for: Option<u32>,
    /// Whether the session has been told that its regions are missing.
    pub is_reported_missing: bool,
    /// The inspector has one job for it at a time, so that writes keep their order.
    pub is_with_inspector: bool,
    pub next_purpose: Option<Purpose>,
}

/// Why a process is inspected. Each outranks those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    ReadRank,
    Wake,
    MakeDormant,
}

impl Process {
    pub fn attach_state(&self, kernel: &impl Kernel, session: &Session) -> Option<AttachState> {
        let inner_pid = kernel.task(*self.threads.first()?).ids.get().inner_pid;
        let follows = session.settings.options.contains(TaskOptions::FOLLOW);
        Some(AttachState::new(session.token.number, inner_pid, follows))
    }

    pub fn living_threads(&self, kernel: &impl Kernel) -> impl Iterator<Item = Handle> {
        self.threads.iter().copied().filter(|&handle| kernel.task(handle).ended_ns.get() == 0)
    }

    pub fn is_sandboxed(&self, kernel: &impl Kernel) -> bool {
        self.threads.iter().any(|&handle| kernel.task(handle).traits.get().intersects(RESTRICTED))
    }
}

impl Program {
    pub fn hold(&mut self, slot: Lease) {
        if self.held_slots.iter().all(|held| held.id() != slot.id()) {
            self.held_slots.push(slot);
        }
    }
}
