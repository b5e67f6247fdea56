//! What the measured figures hide. They are never adjusted by it.

use crate::model::cost::{Calibration, Cost};
use crate::model::event::EventTable;
use crate::model::profile::Profile;
use crate::units::{duration, percent};
use crate::{Group, Kind};

/// The estimates for one [`Cost`]. `None` is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimates {
    /// What profiling added.
    pub overhead_ns: Option<u64>,
    /// Kernel entry and exit, which lies in user time.
    pub unseen_kernel_ns: Option<u64>,
    /// The time on a CPU, of which the overhead is a part.
    pub on_cpu_ns: Option<u64>,
    wall_ns: u64,
    /// Without a calibration, the overhead holds an interpreter's hooks alone.
    is_calibrated: bool,
}

impl Estimates {
    pub fn of(cost: &Cost, Profile { run, events, .. }: &Profile) -> Self {
        let is_calibrated = run.calibration.is_some();
        let (overhead_ps, unseen_ps) =
            overhead_and_unseen_ps(cost, events, &run.calibration.unwrap_or_default());
        let at_most = |ps: u128, most_ns: u64| (ps / 1000).min(most_ns.into()) as u64;
        let on_cpu_ns = cost.on_cpu_ns(events);
        Self {
            overhead_ns: (is_calibrated || cost.hook_ns > 0)
                .then(|| at_most(overhead_ps, on_cpu_ns)),
            unseen_kernel_ns: (is_calibrated && run.measured.contains(Group::Kernel))
                .then(|| at_most(unseen_ps, cost.user_ns)),
            on_cpu_ns: run.measured.contains(Group::Sched).then_some(on_cpu_ns),
            wall_ns: cost.wall_ns(),
            is_calibrated,
        }
    }

    /// What the overhead is stated against. Sleep would dilute it, so that is the time on a CPU
    /// wherever it is known.
    pub fn base_ns(&self) -> u64 {
        self.on_cpu_ns.unwrap_or(self.wall_ns)
    }

    /// Such as `450 us (45.0% of the time on the CPU)`.
    pub fn overhead_text(&self) -> Option<String> {
        let overhead_ns = self.overhead_ns?;
        Some(format!(
            "{}{} ({} of {})",
            if self.is_calibrated { "" } else { "at least " },
            duration(overhead_ns),
            percent(overhead_ns, self.base_ns()),
            if self.on_cpu_ns.is_some() { "the time on the CPU" } else { "wall time" }
        ))
    }
}

fn overhead_and_unseen_ps(cost: &Cost, events: &EventTable, each: &Calibration) -> (u128, u128) {
    let add = |sum: &mut u128, count: u64, ps: u64| {
        *sum = sum.saturating_add(u128::from(count) * u128::from(ps));
    };
    let (mut overhead, mut unseen) = (0, 0);
    add(&mut overhead, cost.boundaries, each.boundary_ps);
    add(&mut overhead, cost.traps, each.trap_ps);
    add(&mut overhead, cost.skipped_calls, each.skipped_call_ps);
    add(&mut overhead, cost.hook_ns, 1000);
    for (event, amount) in cost.named(events) {
        let (probes_ps, unseen_ps) = match event.kind {
            Kind::MinorFault | Kind::MajorFault => (each.fault_probes_ps, each.fault_unseen_ps),
            Kind::Counter | Kind::RunQueue => continue,
            Kind::Preempted if event.nested => continue,
            // These follow another event, and have no way in or out of their own.
            Kind::Softirq | Kind::Blocked | Kind::Preempted => (each.syscall_probes_ps, 0),
            _ => (each.syscall_probes_ps, each.syscall_unseen_ps),
        };
        add(&mut overhead, amount.calls, probes_ps);
        if event.outermost {
            add(&mut unseen, amount.calls, unseen_ps);
        }
    }
    (overhead, unseen)
}
