//! The kernel's events as the page knows them, and costs in their terms.

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{Cause, Event, EventTable};
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::{Group, Kind};
use serde::Serialize;

use super::numbered::Numbered;
use crate::parts::{PART_COUNT, part_of};
use crate::sink::{Sink, culprit};

/// Idle waits are a part of their own in the page, after the groups, so that it can leave them out.
const IDLE: usize = PART_COUNT;

#[derive(Serialize)]
pub(super) struct Part {
    name: &'static str,
    meaning: &'static str,
    /// What its calls are.
    events: &'static str,
    measured: bool,
}

pub(super) fn parts(profile: &Profile, has_waits: bool) -> Vec<Part> {
    let remainder = Remainder::of(profile.run.measured);
    let first =
        Part { name: remainder.name(), meaning: remainder.meaning(), events: "", measured: true };
    let groups = Group::PARTS.map(|group| {
        let (meaning, events) = match group {
            Group::Syscall => ("system calls", "system calls"),
            Group::Irq => ("interrupts", "interrupts"),
            Group::Bh => ("softirqs", "softirqs"),
            Group::Sched if has_waits => ("off the CPU, not idle", "context switches"),
            Group::Sched => ("off the CPU", "context switches"),
            Group::Except => ("page faults", "page faults"),
            Group::Signal => ("signals", "signals"),
            Group::Socket => ("system calls on sockets", "socket calls"),
            Group::Tcp => ("its calls and packets", "TCP events"),
            Group::Icmp => ("its calls and packets", "ICMP events"),
            Group::Kernel => ("the kernel", "kernel entries"),
        };
        Part { name: group.name(), meaning, events, measured: profile.run.measured.contains(group) }
    });
    let idle = Part {
        name: "idle",
        meaning: "blocked with nothing to do",
        events: "idle waits",
        measured: has_waits,
    };
    [first].into_iter().chain(groups).chain([idle]).collect()
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Routine {
    part: usize,
    name: String,
}

/// Events that the page need not tell apart.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Leaf {
    /// Where its exclusive time lies in the flame graph.
    routine: u64,
    cause: String,
    /// Who is to blame for it, if it is interference.
    culprit: Option<String>,
    outermost: bool,
    shares: Vec<Share>,
}

/// See [`ktau_core::model::event::Share`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Share {
    part: usize,
    routine: Option<u64>,
    group_calls: bool,
    routine_calls: bool,
    group_time: bool,
    exclusive: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Leaves {
    routines: Numbered<Routine>,
    leaves: Numbered<Leaf>,
}

/// The leaves of one table's events: each event's own, and the one for when it is idle.
pub(super) struct Packer(Vec<Option<[u64; 2]>>);

impl Leaves {
    pub fn packer(&mut self, events: &EventTable) -> Packer {
        let of_event = |event: &Event| {
            let leaf = self.place(event, false)?;
            Some([leaf, if event.kind == Kind::Blocked { self.place(event, true)? } else { leaf }])
        };
        Packer(events.events().iter().map(of_event).collect())
    }

    /// `None` for a counter, which takes no time.
    fn place(&mut self, event: &Event, is_idle: bool) -> Option<u64> {
        let shares = Vec::from_iter(event.shares().map(|share| {
            let part = if is_idle { IDLE } else { part_of(share.group) };
            let routine = share.routine.map(|(prefix, name)| {
                self.routines.place(Routine { part, name: printable(&[prefix, name].concat()) })
            });
            Share {
                part,
                routine,
                group_calls: share.group_calls,
                routine_calls: share.routine_calls,
                group_time: share.group_time,
                exclusive: share.exclusive,
            }
        }));
        let cause = match (Sink::blocked_in(event), &event.cause) {
            (_, Cause::Unnamed) => None,
            (Some(place), _) => Some(format!("in {place}")),
            (_, Cause::Task { .. }) => culprit(event).map(|task| format!("behind {task}")),
            _ => culprit(event),
        };
        Some(self.leaves.place(Leaf {
            routine: shares.iter().find(|share| share.exclusive)?.routine?,
            cause: cause.unwrap_or_default(),
            culprit: culprit(event),
            outermost: event.outermost,
            shares,
        }))
    }
}

impl Packer {
    /// User time, then four numbers for each leaf. `idle` is a part of `cost`.
    pub fn packed(&self, cost: &Cost, idle: &Cost) -> Vec<u64> {
        let mut numbers = vec![cost.user_ns];
        for (side, cost) in [&cost.without(idle), idle].into_iter().enumerate() {
            for &(event, Amount { calls, time_ns, exclusive_ns }) in cost.events() {
                if let Some(Some(leaves)) = self.0.get(event as usize) {
                    numbers.extend([leaves[side], calls, time_ns, exclusive_ns]);
                }
            }
        }
        numbers
    }
}
