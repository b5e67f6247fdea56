//! Where time went, in the terms in which a person would explain it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{Cause, Event, EventTable};
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::model::waits::NO_ROUTINE;
use ktau_core::text::printable;
use ktau_core::units::duration;
use ktau_core::{GroupSet, Kind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sink {
    User,
    /// What the measured groups leave, if that is not only user code.
    Undivided,
    /// On the CPU, in this system call.
    Syscall(String),
    /// Asleep, in this system call or in `page_fault`.
    Blocked(Option<String>),
    MinorFaults,
    MajorFaults,
    Signals,
    /// Runnable but not running: preempted, or in the run queue.
    CpuWait,
    Throttled,
    Interrupt(String),
    Softirq(String),
}

impl Sink {
    /// `None` for a counter, which takes no time.
    pub fn of(event: &Event) -> Option<Self> {
        let name = || event.name.clone();
        Some(match (event.kind, &event.cause) {
            (Kind::Syscall | Kind::CompatSyscall, _) => Self::Syscall(name()),
            (Kind::DeviceIrq | Kind::Vector, _) => Self::Interrupt(name()),
            (Kind::Softirq | Kind::Packet, _) => Self::Softirq(name()),
            (Kind::Blocked, Cause::Routine(routine)) => Self::Blocked(Some(routine.clone())),
            (Kind::Blocked, _) => Self::Blocked(None),
            (Kind::RunQueue | Kind::Preempted, Cause::Throttled) => Self::Throttled,
            (Kind::RunQueue | Kind::Preempted, _) => Self::CpuWait,
            (Kind::MinorFault, _) => Self::MinorFaults,
            (Kind::MajorFault, _) => Self::MajorFaults,
            (Kind::Signal | Kind::SignalReturn, _) => Self::Signals,
            (Kind::Counter, _) => return None,
        })
    }

    /// Where the `user_ns` of a cost went.
    pub fn remainder(measured: GroupSet) -> Self {
        if Remainder::of(measured) == Remainder::User { Self::User } else { Self::Undivided }
    }

    /// The routine that slept, if the event is a sleep. Safe on a terminal.
    pub fn blocked_in(event: &Event) -> Option<String> {
        let Self::Blocked(place) = Self::of(event)? else { return None };
        Some(printable(place.as_deref().unwrap_or(NO_ROUTINE)))
    }

    /// For a table or a list.
    pub fn label(&self) -> String {
        let phrase = self.to_string();
        phrase.strip_prefix("the ").or(phrase.strip_prefix("being ")).unwrap_or(&phrase).to_owned()
    }

    /// For a narrow column: a system call by its name alone.
    pub fn short_label(&self) -> String {
        match self {
            Self::Syscall(name) => printable(name),
            _ => self.label(),
        }
    }

    pub fn is_on_cpu(&self) -> bool {
        !matches!(self, Self::Blocked(_) | Self::CpuWait | Self::Throttled)
    }

    /// Whether it was done to the program, rather than by it.
    pub fn is_interference(&self) -> bool {
        matches!(self, Self::CpuWait | Self::Throttled | Self::Interrupt(_) | Self::Softirq(_))
    }
}

/// A phrase that can follow "the time went to".
impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phrase = match self {
            Self::User => "user code".to_owned(),
            Self::Undivided => "undivided time".to_owned(),
            Self::Syscall(name) => format!("the system call {name}"),
            Self::Blocked(Some(name)) if name.starts_with("futex") => {
                format!("being blocked in {name} (a lock or a condition)")
            }
            Self::Blocked(Some(name)) => format!("being blocked in {name}"),
            Self::Blocked(None) => "being blocked".to_owned(),
            Self::MinorFaults => "minor page faults".to_owned(),
            Self::MajorFaults => "major page faults".to_owned(),
            Self::Signals => "signals and their handlers".to_owned(),
            Self::CpuWait => "waiting for a CPU (preempted or in the run queue)".to_owned(),
            Self::Throttled => "cgroup throttling".to_owned(),
            Self::Interrupt(name) => format!("the interrupt {name}"),
            Self::Softirq(name) => format!("the softirq {name}"),
        };
        f.write_str(&printable(&phrase))
    }
}

/// Who or what is to blame for an event, if it is interference. Safe on a terminal.
pub(crate) fn culprit(event: &Event) -> Option<String> {
    let name = match (Sink::of(event)?, &event.cause) {
        (Sink::CpuWait, Cause::Task { name, .. }) if name.is_empty() => {
            "another user's task".to_owned()
        }
        (Sink::CpuWait, Cause::Task { name, pid: 0 }) => name.clone(),
        (Sink::CpuWait, Cause::Task { name, pid }) => format!("{name} (pid {pid})"),
        (Sink::CpuWait, Cause::Idle) => "an idle CPU waking up".to_owned(),
        (Sink::CpuWait, _) => "unnamed tasks".to_owned(),
        (Sink::Throttled, _) => "cgroup throttling".to_owned(),
        (Sink::Interrupt(name), _) => format!("interrupt {name}"),
        (Sink::Softirq(name), _) => format!("softirq {name}"),
        _ => return None,
    };
    Some(printable(&name))
}

/// The events of `cost` summed under the keys that `key` gives them, most time first.
pub(crate) fn ranked<K: Ord>(
    cost: &Cost,
    events: &EventTable,
    key: impl Fn(&Event) -> Option<K>,
) -> Vec<(K, Amount)> {
    let mut sums: BTreeMap<K, Amount> = BTreeMap::new();
    for (event, amount) in cost.named(events) {
        if let Some(key) = key(event) {
            *sums.entry(key).or_default() += amount;
        }
    }
    let mut ranked: Vec<_> = sums.into_iter().collect();
    ranked.sort_by_key(|(_, amount)| Reverse(amount.exclusive_ns));
    ranked
}

/// Where at least 1% of a cost went, largest first, with no instant counted twice.
pub(crate) fn breakdown(cost: &Cost, profile: &Profile) -> Vec<(String, u64)> {
    let rest = Sink::remainder(profile.run.measured).label();
    let kernel = ranked(cost, &profile.events, |event| match Sink::of(event)? {
        Sink::CpuWait => Some(format!("waiting for a CPU behind {}", culprit(event)?)),
        sink => Some(sink.label()),
    });
    let kernel = kernel.into_iter().map(|(name, amount)| (name, amount.exclusive_ns));
    let mut parts: Vec<_> = kernel.chain([(rest, cost.user_ns)]).collect();
    let least_ns = (cost.wall_ns() / 100).max(1);
    parts.retain(|&(_, ns)| ns >= least_ns);
    parts.sort_by_key(|&(_, ns)| Reverse(ns));
    parts
}

/// The `most` largest parts, such as `8.00 ms blocked in fsync, 1.00 ms user code`.
pub(crate) fn breakdown_text(cost: &Cost, profile: &Profile, most: usize) -> String {
    let parts = breakdown(cost, profile);
    let named = parts.iter().take(most).map(|(name, ns)| format!("{} {name}", duration(*ns)));
    Vec::from_iter(named.chain((parts.len() > most).then(|| "...".to_owned()))).join(", ")
}
