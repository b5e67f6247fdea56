//! The tracker's part of one profile in the making.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use ktau_common::task::TaskOptions;
use ktau_core::GroupSet;
use ktau_core::model::losses::Losses;

use super::discovery::Token;
use super::sampling_demand::SamplingDemand;
use crate::model::Entry;
use crate::model::catalog::ProcessEvent;
use crate::model::quota::MemoryQuotas;
use crate::model::stacks::StackOptions;
use crate::model::waits::WaitOptions;

/// About what the entry for a thread's end takes.
const TYPICAL_ENTRY_BYTES: usize = 2 << 10;
const DUMP_SPACING: Duration = Duration::from_secs(1);

type CodeWatcher = Box<dyn Fn(u32, ProcessEvent)>;

#[derive(Default)]
pub struct Settings {
    pub options: TaskOptions,
    /// If set, the other groups are left out even where their hooks are attached.
    pub groups: Option<GroupSet>,
    pub slowest: u32,
    /// Whether linked programs are woken and registered.
    pub takes_clients: bool,
    /// Whether the daemon works for other users too, whom this session must not be able to harm.
    pub shares_daemon: bool,
    /// If set, only this user's tasks are named as culprits.
    pub names_only_of: Option<u32>,
    /// The rank of a process that has none of its own, or ended before that was read.
    pub rank: Option<u32>,
    pub stacks: Option<StackOptions>,
    pub waits: Option<WaitOptions>,
    pub quotas: MemoryQuotas,
}

impl Settings {
    pub fn measured(&self, attached: GroupSet) -> GroupSet {
        attached.intersection(self.groups.unwrap_or(GroupSet::ALL))
    }
}

pub struct Session {
    pub settings: Settings,
    pub token: Token,
    pub aggregator: Sender<Entry>,
    pub dumps: Dumps,
    /// Is told the pid of each process that has new code.
    pub code_watcher: Option<CodeWatcher>,
    pub started_ns: u64,
    /// The machine's counters when it began.
    pub steal_before_ns: Option<u64>,
    pub losses_before: Losses,
    /// Once it has been told to end: until when it waits for its clients to be made dormant.
    pub ends_by: Option<Instant>,
    pub sampling: SamplingDemand,
}

impl Session {
    /// For entries of which a program can cause any number.
    pub fn tell(&self, entry: Entry) {
        let _charge = self.settings.quotas.entries.charge(TYPICAL_ENTRY_BYTES);
        // An aggregator that has gone has reported why.
        let _ = self.aggregator.send(entry).and(self.aggregator.send(Entry::Charge { _charge }));
    }

    pub fn takes_new_clients(&self) -> bool {
        self.settings.takes_clients && self.ends_by.is_none()
    }
}

/// Snapshots that a program asks for. However often it asks, one at a time is made.
#[derive(Default)]
pub struct Dumps {
    /// Has a reference for each snapshot that is still on its way.
    pub unread: Arc<()>,
    pub is_wanted: bool,
    last: Option<Instant>,
}

impl Dumps {
    /// True if one is to be made now.
    pub fn claim(&mut self) -> bool {
        let is_due = self.is_wanted
            && Arc::strong_count(&self.unread) == 1
            && self.last.is_none_or(|last| last.elapsed() >= DUMP_SPACING);
        if is_due {
            (self.is_wanted, self.last) = (false, Some(Instant::now()));
        }
        is_due
    }
}
