//! Joins the parts of a run into one description and one event table.

use std::collections::HashSet;

use ktau_core::model::event::{Cause, Event, EventId};
use ktau_core::model::profile::{Profile, Run, Thread};

/// With more parts than this, culprits go by name alone. Their pids differ from node to node, and
/// would make every merged cost as long as the job is wide.
const MOST_PARTS_WITH_PIDS: usize = 64;

pub(super) struct Joiner {
    profile: Profile,
    /// Whether [`Profile::run`] describes a part yet, and whether that part had threads.
    started: Option<bool>,
    warnings: HashSet<String>,
    keeps_pids: bool,
}

impl Joiner {
    pub fn new(parts: usize, warnings: Vec<String>) -> Self {
        Self {
            profile: Profile { warnings, ..Profile::default() },
            started: None,
            warnings: HashSet::new(),
            keeps_pids: parts <= MOST_PARTS_WITH_PIDS,
        }
    }

    /// Takes in a part, and returns its threads on the joint event table.
    pub fn absorb(&mut self, mut part: Profile) -> Vec<Thread> {
        let has_threads = !part.threads.is_empty();
        match self.started {
            // A collector that saw no thread has no say in what was measured.
            Some(_) if !has_threads => {}
            Some(true) => join_runs(&mut self.profile.run, part.run),
            _ => (self.profile.run, self.started) = (part.run, Some(has_threads)),
        }
        self.profile.losses += &part.losses;
        part.warnings.retain(|warning| self.warnings.insert(warning.clone()));
        self.profile.warnings.append(&mut part.warnings);

        let intern = |mut event: Event| {
            if let (Cause::Task { pid, .. }, false) = (&mut event.cause, self.keeps_pids) {
                *pid = 0;
            }
            self.profile.events.intern(event)
        };
        let ids: Vec<EventId> = part.events.events().iter().cloned().map(intern).collect();
        if ids.iter().enumerate().any(|(old, &new)| old != new as usize) {
            for thread in &mut part.threads {
                thread.renumber(&ids);
            }
        }
        part.threads
    }

    /// The parts so far, without their threads.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn finish(self) -> Profile {
        self.profile
    }
}

/// The joint run claims only what holds for both. The first host's calibration stands for all.
fn join_runs(joint: &mut Run, other: Run) {
    let end = |run: &Run| run.started_unix_ns.saturating_add(run.duration_ns);
    if joint.started_unix_ns == 0 || other.started_unix_ns == 0 {
        joint.duration_ns = joint.duration_ns.max(other.duration_ns);
    } else {
        let ended = end(joint).max(end(&other));
        joint.started_unix_ns = joint.started_unix_ns.min(other.started_unix_ns);
        joint.duration_ns = ended - joint.started_unix_ns;
    }
    joint.finished &= other.finished;
    joint.measured = joint.measured.intersection(other.measured);
    joint.calibration = other.calibration.and(joint.calibration);
    joint.counters.retain(|counter| other.counters.contains(counter));
    joint.slowest = joint.slowest.max(other.slowest);
    // The collectors of one host all see the same steal.
    joint.steal_ns = joint.steal_ns.max(other.steal_ns);
}
