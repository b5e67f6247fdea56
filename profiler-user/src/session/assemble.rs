//! Joins the tracker to a new aggregator.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use anyhow::Result;
use ktau_core::model::cost::Calibration;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Run;
use ktau_core::os::clock::kernel_ns;
use ktau_launch::publisher::Publication;
use ktau_launch::recording::OnFork;

use super::config::Config;
use super::relay;
use crate::aggregate::trace::Outlet;
use crate::aggregate::{Aggregator, TriggerSetup};
use crate::bpf::hooks;
use crate::model::Entry;
use crate::model::quota::{Charge, MemoryQuota};
use crate::os::host;
use crate::tracker::{SessionId, Tracker};

/// The end of a session that stays on the tracker's thread.
pub struct Session {
    pub id: SessionId,
    pub entries: Sender<Entry>,
}

/// The other end, for a thread that may take its time.
pub struct Profiles {
    aggregator: Aggregator,
    entries: Receiver<Entry>,
    trace_limit: Option<u64>,
    trace_quota: MemoryQuota,
}

/// The session follows nothing until [`Tracker::adopt`] is called.
pub(super) fn begin(
    tracker: &mut Tracker,
    config: Config,
    calibration: Option<Calibration>,
) -> Result<(Session, Profiles)> {
    let settings = config.settings();
    let Config { recording, run_id, command, counter_places, probes, quotas, by_interval, .. } =
        config;
    let omitted = hooks::warning_of_omitted(recording.groups());
    let run = Run {
        id: run_id,
        command,
        host: host::name(),
        kernel_release: host::kernel_release(),
        started_unix_ns: kernel_ns(libc::CLOCK_REALTIME),
        measured: settings.measured(tracker.kernel.coverage.measured),
        calibration,
        counters: recording.counters,
        slowest: recording.slowest,
        ..Run::default()
    };
    let mut aggregator = Aggregator::new(run, tracker.kernel.now_ns(), recording.rank.is_some());
    aggregator.charge_to(&quotas.profiles);
    if settings.waits.is_some() {
        aggregator.expect_waits(probes.clone(), recording.io);
    }
    if by_interval {
        aggregator.cut_into_intervals();
    }
    if let Some(places) = counter_places {
        aggregator.share_counters(places);
    }
    if let Some(catalog) = probes {
        aggregator.expect_probes(catalog, recording.on_fork == OnFork::Include);
    }
    let of_waits = tracker.kernel.gaps_in_waits.iter().filter(|_| settings.waits.is_some());
    let gaps =
        Vec::from_iter(tracker.kernel.coverage.gaps.iter().chain(of_waits).cloned().chain(omitted));
    let (sender, entries) = relay::channel()?;
    let session = Session { id: tracker.begin(settings, sender.clone())?, entries: sender };
    gaps.into_iter().for_each(|gap| session.warn(gap));
    let trace_limit = recording.trace_limit;
    Ok((session, Profiles { aggregator, entries, trace_limit, trace_quota: quotas.trace }))
}

impl Session {
    pub fn warn(&self, warning: String) {
        // An aggregator that has gone has reported why.
        let _ = self.entries.send(Entry::Warning(warning));
    }

    /// For a session that is about to end before its command has.
    pub fn report_early_end(&self, cause: &str) {
        let _ = self.entries.send(Entry::Losses(Loss::ProfilesCut, 1));
        self.warn(format!("the profile ends early, since {cause}"));
    }

    /// Waits until the tracker has seen the launched command end.
    pub fn await_command(&self, tracker: &mut Tracker, pid: u32) {
        if tracker.follower_of(pid) == Some(self.id) {
            tracker.await_exit(pid);
        }
        if let count @ 1.. = tracker.pids(self.id).len() {
            self.warn(format!(
                "{count} of the command's processes outlived it, and are profiled up to its end"
            ));
        }
    }
}

impl Profiles {
    /// Has the trace go to `outlet`, if the session records one. Call it before all else.
    pub fn trace_to(&mut self, outlet: impl Outlet + 'static) {
        if let Some(limit) = self.trace_limit {
            self.aggregator.trace_to(outlet, limit, self.trace_quota.clone());
        }
    }

    /// Likewise, for a session with triggers.
    pub fn watch_for(&mut self, setup: TriggerSetup) {
        self.aggregator.watch_for(setup, self.trace_quota.clone());
    }

    /// Aggregates until the next snapshot. While the second result is held, the tracker grants
    /// the program no snapshot of its own.
    pub fn next_snapshot(&mut self) -> Option<(Publication, Arc<()>)> {
        loop {
            let entry = self.aggregator.next_entry(&self.entries)?;
            let unread = match &entry {
                Entry::Snapshot(snapshot) => Some((Instant::now(), Arc::clone(&snapshot.unread))),
                _ => None,
            };
            if let Some(((occasion, profile), (started, unread))) =
                self.aggregator.enter(entry).zip(unread)
            {
                return Some((Publication { occasion, profile, work: started.elapsed() }, unread));
            }
        }
    }

    /// What the call trees count against their user's quota.
    pub fn take_charge(&mut self) -> Charge {
        self.aggregator.take_charge()
    }
}
