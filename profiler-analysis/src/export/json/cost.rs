//! A cost, with its groups, routines and causes.

use std::collections::BTreeMap;

use ktau_core::Group;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::estimates::Estimates;
use ktau_core::model::event::Cause;
use ktau_core::model::profile::Profile;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::value::{Lazy, entries};

#[derive(serde::Serialize)]
struct AmountJson {
    calls: u64,
    time_ns: u64,
    exclusive_ns: u64,
}

impl From<Amount> for AmountJson {
    fn from(Amount { calls, time_ns, exclusive_ns }: Amount) -> Self {
        Self { calls, time_ns, exclusive_ns }
    }
}

#[derive(serde::Serialize)]
struct RoutineJson<'a> {
    group: &'static str,
    name: &'a str,
    #[serde(flatten)]
    cause: Option<Value>,
    #[serde(flatten)]
    amount: AmountJson,
}

struct GroupsJson<'a>(CostJson<'a>);

impl Serialize for GroupsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let CostJson(part, cost) = self.0;
        let groups = cost.groups(&part.events);
        serializer.collect_map(Group::ALL.map(|group| {
            (
                group.name(),
                part.run.measured.contains(group).then(|| AmountJson::from(groups[group])),
            )
        }))
    }
}

/// A cost, and the profile that says what its events are and what was measured.
#[derive(Clone, Copy)]
pub(crate) struct CostJson<'a>(pub &'a Profile, pub &'a Cost);

impl Serialize for CostJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Profile { run, events, .. }, cost) = *self;
        let kernel_measured = run.measured.contains(Group::Kernel);
        let estimates = Estimates::of(cost, self.0);
        let routines = cost.routines(events);
        let routines = || {
            routines.iter().map(|routine| RoutineJson {
                group: routine.group.name(),
                name: &routine.name,
                cause: None,
                amount: routine.amount.into(),
            })
        };
        // The first share of a wait and its later ones are different events.
        let mut by_cause: BTreeMap<(&str, &Cause), Amount> = BTreeMap::new();
        for (event, amount) in cost.named(events).filter(|(it, _)| it.cause != Cause::Unnamed) {
            *by_cause.entry((&event.name, &event.cause)).or_default() += amount;
        }
        let causes =
            || by_cause.iter().filter_map(|(&(name, why), &amount)| cause(name, why, amount));
        let counters = run.counters.iter().map(String::as_str);
        let counters = counters.chain(cost.counters(events).map(|(name, _)| name));
        let counters: BTreeMap<_, _> =
            counters.map(|name| (name, cost.counter(events, name))).collect();
        let mut map = serializer.serialize_map(None)?;
        entries! { map;
            "wall_ns": cost.wall_ns(),
            "user_ns": kernel_measured.then_some(cost.user_ns),
            "groups": GroupsJson(*self),
            "routines": Lazy(routines),
            "causes": Lazy(causes),
            "counters": counters,
            "on_cpu_ns": estimates.on_cpu_ns,
            "estimated_overhead_ns": estimates.overhead_ns,
            "estimated_unseen_kernel_ns": estimates.unseen_kernel_ns,
        }
        map.end()
    }
}

/// The part of a SCHED routine that has a known cause.
fn cause<'a>(name: &'a str, cause: &Cause, amount: Amount) -> Option<RoutineJson<'a>> {
    let cause = match cause {
        Cause::Unnamed => return None,
        Cause::Routine(routine) => json!({ "cause": "routine", "routine": routine }),
        Cause::Task { name, pid } => json!({
            "cause": "task",
            "task": (!name.is_empty()).then_some(name),
            "pid": (*pid != 0).then_some(pid),
        }),
        Cause::Idle => json!({ "cause": "idle" }),
        Cause::Throttled => json!({ "cause": "throttled" }),
    };
    let group = Group::Sched.name();
    Some(RoutineJson { group, name, cause: Some(cause), amount: amount.into() })
}
