//! All that there is to choose about a session.

use std::sync::mpsc::Sender;

use ktau_common::task::TaskOptions;
use ktau_core::Group;
use ktau_launch::recording::{OnFork, Recording};

use crate::model::catalog::SharedCatalog;
use crate::model::quota::MemoryQuotas;
use crate::model::stacks::StackOptions;
use crate::model::waits::{RecentWaits, WaitOptions};
use crate::os::user::User;
use crate::tracker::Settings;

#[derive(Default)]
pub struct Config {
    pub recording: Recording,
    /// For the profile's header. `ktau run` fills these in itself.
    pub run_id: String,
    pub command: Vec<String>,
    /// Whether linked programs are woken and registered.
    pub takes_clients: bool,
    /// Whether following stops at an exec that gains privileges, since a user reads the profile.
    pub is_guarded: bool,
    /// Whether the daemon works for other users too.
    pub shares_daemon: bool,
    /// If set, only this user's tasks are named as culprits.
    pub names_only_of: Option<u32>,
    /// If the kernel's counters are shared with other sessions: in each place, this one's.
    pub counter_places: Option<Vec<Option<String>>>,
    pub probes: Option<SharedCatalog>,
    /// Whether kernel spans and probe hits are streamed even without probes or a trace.
    pub streams: bool,
    /// If set, the files that name stacks are read with this user's rights alone.
    pub reader: Option<User>,
    /// The [`Profiler`](super::Profiler) fills this in: see [`StackOptions::entry_ps`].
    pub stack_entry_ps: Option<u64>,
    pub quotas: MemoryQuotas,
    /// Each snapshot holds only what happened since the one before.
    pub by_interval: bool,
    /// With triggers: where each long wait goes as well.
    pub recent_waits: Option<Sender<RecentWaits>>,
}

impl Config {
    pub(super) fn settings(&self) -> Settings {
        let recording = &self.recording;
        let for_probes = TaskOptions::PROMPT | TaskOptions::ANNOUNCE | TaskOptions::STREAM;
        let stacks = recording.has_stacks(self.probes.is_some()).then(|| StackOptions {
            samples_per_second: recording.samples_per_second(),
            beside_functions: recording.stacks,
            reader: self.reader.clone(),
            quota: self.quotas.profiles.clone(),
            entry_ps: self.stack_entry_ps,
            by_interval: self.by_interval,
            sees_mappings: recording.groups().contains(Group::Syscall),
        });
        // The sessions that calibrate have no use for waits.
        let waits = (recording.has_waits() && self.stack_entry_ps.is_some()).then(|| WaitOptions {
            names_only_of: self.names_only_of,
            has_slow_calls: recording.slowest > 0,
            reader: self.reader.clone(),
            quota: self.quotas.profiles.clone(),
            by_interval: self.by_interval,
            recent: self.recent_waits.clone(),
        });
        let is_traced = recording.trace_limit.is_some() || self.recent_waits.is_some();
        let options = [
            (waits.is_some(), TaskOptions::WAITS),
            (recording.io, TaskOptions::IO),
            (stacks.is_some(), TaskOptions::STACKS),
            (!recording.no_follow, TaskOptions::FOLLOW),
            (recording.on_fork == OnFork::Include, TaskOptions::INCLUDE),
            (recording.launches_ranks, TaskOptions::PROMPT),
            (is_traced, TaskOptions::STREAM | TaskOptions::TRACE),
            (!recording.counters.is_empty(), TaskOptions::COUNT),
            (self.is_guarded, TaskOptions::GUARDED),
            (self.probes.is_some(), for_probes),
            (self.streams, TaskOptions::STREAM),
        ];
        Settings {
            options: options.into_iter().filter_map(|(on, bits)| on.then_some(bits)).collect(),
            groups: Some(recording.groups()),
            slowest: recording.slowest,
            takes_clients: self.takes_clients,
            shares_daemon: self.shares_daemon,
            names_only_of: self.names_only_of,
            rank: recording.rank,
            stacks,
            waits,
            quotas: self.quotas.clone(),
        }
    }
}
