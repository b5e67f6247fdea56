//! Which figures of a profile become which counters.

use std::cmp::Reverse;

use ktau_core::model::event::Cause;
use ktau_core::model::profile::{Profile, Thread};
use ktau_core::{Group, GroupSet, Kind};
use prometheus::{Gauge, IntCounter, IntGaugeVec, Opts, Registry, TextEncoder};

use super::family::{Definition, Family};

#[derive(Clone, Copy)]
enum Counter {
    KernelTime,
    KernelCalls,
    Cpu,
    User,
    Blocked,
    Queued,
    FunctionTime,
    FunctionCalls,
    Losses,
}

const OF_ROUTINES: &[&str] = &["cgroup", "program", "routine", "group"];
const OF_FUNCTIONS: &[&str] = &["function", "cgroup", "program"];

/// In the order of [`Counter`].
const DEFINITIONS: [Definition; 9] = [
    Definition {
        name: "ktau_kernel_seconds_total",
        help: "Time in a kernel routine, without what nests in it.",
        labels: OF_ROUTINES,
    },
    Definition {
        name: "ktau_kernel_calls_total",
        help: "Calls of a kernel routine.",
        labels: OF_ROUTINES,
    },
    Definition {
        name: "ktau_cpu_seconds_total",
        help: "Time on the CPU, in user code and in the kernel.",
        labels: &["cgroup", "program"],
    },
    Definition {
        name: "ktau_user_seconds_total",
        help: "Time in user code. Absent unless every kernel group is measured.",
        labels: &["cgroup", "program"],
    },
    Definition {
        name: "ktau_blocked_seconds_total",
        help: "Time asleep, by what was waited for and by whether the thread was waiting for work.",
        labels: &["cgroup", "program", "kind", "idle"],
    },
    Definition {
        name: "ktau_cpu_wait_seconds_total",
        help: "Time waiting for a CPU, by who held it.",
        labels: &["culprit", "cgroup", "program"],
    },
    Definition {
        name: "ktau_function_seconds_total",
        help: "Wall time of a counted function, with its callees.",
        labels: OF_FUNCTIONS,
    },
    Definition {
        name: "ktau_function_calls_total",
        help: "Calls of a counted function.",
        labels: OF_FUNCTIONS,
    },
    Definition {
        name: "ktau_losses_total",
        help: "Data that was lost or repaired.",
        labels: &["loss"],
    },
];

pub struct Metrics {
    families: [Family; DEFINITIONS.len()],
    /// How many figures have gone to a series that lacks some of their labels.
    folded: u64,
    /// These two are of the latest profile.
    measured: GroupSet,
    end_unix_ns: u64,
}

impl Metrics {
    /// Each counter has at most `most_series`, which is at least 100.
    pub fn new(most_series: usize) -> Self {
        let families = DEFINITIONS.map(|definition| Family::new(definition, most_series));
        Self { families, folded: 0, measured: GroupSet::default(), end_unix_ns: 0 }
    }

    /// Adds the next interval of a history.
    pub fn add_interval(&mut self, interval: &Profile) {
        self.add(interval);
        self.families.iter_mut().for_each(|family| family.expire(self.end_unix_ns));
    }

    /// Takes a later snapshot of a whole run.
    pub fn replace(&mut self, whole: &Profile) {
        self.families.iter_mut().for_each(Family::restart);
        self.add(whole);
    }

    fn add(&mut self, profile: &Profile) {
        let run = &profile.run;
        self.end_unix_ns =
            self.end_unix_ns.max(run.started_unix_ns.saturating_add(run.duration_ns));
        self.measured = run.measured;
        let is_one_process = |a: &Thread, b: &Thread| (a.node, a.context) == (b.node, b.context);
        let mut processes = Vec::from_iter(profile.threads.chunk_by(is_one_process));
        // The busiest get series first.
        let on_cpu_ns =
            |thread: &Thread| u128::from(thread.tree.total().on_cpu_ns(&profile.events));
        processes
            .sort_by_cached_key(|threads| Reverse(threads.iter().map(on_cpu_ns).sum::<u128>()));
        for threads in processes {
            threads
                .iter()
                .for_each(|thread| self.add_thread(profile, threads[0].program(), thread));
        }
        for (loss, count) in profile.losses.happened() {
            self.count(Counter::Losses, &[loss], count);
        }
    }

    fn add_thread(
        &mut self,
        Profile { run, events, .. }: &Profile,
        program: &str,
        thread: &Thread,
    ) {
        let (cgroup, rows) = (thread.cgroup.as_deref().unwrap_or_default(), thread.tree.flat());
        let total = &rows[0].total;
        for routine in total.routines(events) {
            let labels = [cgroup, program, &routine.name, routine.group.name()];
            self.count(Counter::KernelTime, &labels, routine.amount.exclusive_ns);
            self.count(Counter::KernelCalls, &labels, routine.amount.calls);
        }
        if run.measured.contains(Group::Sched) {
            self.count(Counter::Cpu, &[cgroup, program], total.on_cpu_ns(events));
        }
        if run.measured == GroupSet::ALL {
            self.count(Counter::User, &[cgroup, program], total.user_ns);
        }
        for wait in thread.waits.iter().flat_map(|waits| &waits.rows) {
            let labels =
                [cgroup, program, wait.reason.kind.name(), &wait.reason.is_idle.to_string()];
            self.count(Counter::Blocked, &labels, wait.time_ns);
        }
        let queued = total
            .named(events)
            .filter(|(it, _)| matches!(it.kind, Kind::RunQueue | Kind::Preempted));
        for (event, amount) in queued {
            let culprit = match &event.cause {
                Cause::Task { name, .. } if !name.is_empty() => name,
                Cause::Idle => "[idle CPU]",
                Cause::Throttled => "[cgroup quota]",
                _ => "[unnamed]",
            };
            self.count(Counter::Queued, &[culprit, cgroup, program], amount.exclusive_ns);
        }
        for (function, row) in thread.tree.functions.iter().zip(&rows).skip(1) {
            let labels = [function.name.as_str(), cgroup, program];
            self.count(Counter::FunctionTime, &labels, row.total.wall_ns());
            self.count(Counter::FunctionCalls, &labels, row.calls);
        }
    }

    fn count(&mut self, counter: Counter, labels: &[&str], amount: u64) {
        self.folded +=
            u64::from(!self.families[counter as usize].add(labels, amount, self.end_unix_ns));
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> prometheus::Result<String> {
        let registry = Registry::new();
        self.families.iter().try_for_each(|family| family.register(&registry))?;
        let help = "Figures that went to a series with the label [other], for want of room.";
        let folded = IntCounter::new("ktau_labels_folded_total", help)?;
        folded.inc_by(self.folded);
        registry.register(Box::new(folded))?;
        if self.end_unix_ns != 0 {
            let end =
                Gauge::new("ktau_profile_end_timestamp_seconds", "Up to when the counters go.")?;
            end.set(self.end_unix_ns as f64 / 1e9);
            registry.register(Box::new(end))?;
            let help = "Whether a group is measured. One that is not has no series.";
            let measured = IntGaugeVec::new(Opts::new("ktau_group_measured", help), &["group"])?;
            for group in Group::PARTS {
                measured
                    .get_metric_with_label_values(&[group.name()])?
                    .set(self.measured.contains(group).into());
            }
            registry.register(Box::new(measured))?;
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
