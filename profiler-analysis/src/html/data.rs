//! The figures in the page. `page/profile.js` describes each field.

use std::collections::HashMap;
use std::hash::Hash;

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::event::{Cause, Event};
use ktau_core::profile::Profile;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration};
use serde::Serialize;

use super::function::{Profiled, profiled_functions};
use super::heat::Heat;
use crate::caveats;
use crate::figures::time_and_share;
use crate::names::{command_line, start_of};
use crate::parts::part_of;
use crate::sink::{Sink, culprit};
use crate::totals::Totals;

/// A name and a value.
pub(super) type Fact = (String, String);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data {
    command: String,
    facts: Vec<Fact>,
    notices: Vec<String>,
    notes: Vec<String>,
    kernel_measured: bool,
    parts: Vec<Part>,
    routines: Vec<Routine>,
    leaves: Vec<Leaf>,
    functions: Vec<Profiled>,
    paths: Paths,
    heat: Heat,
}

#[derive(Serialize)]
struct Part {
    name: &'static str,
    measured: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Routine {
    part: usize,
    name: String,
}

impl Routine {
    pub fn new(group: Group, name: &str) -> Self {
        Self { part: part_of(group), name: printable(name) }
    }
}

/// Where an event's exclusive time lies in the flame graph.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Leaf {
    routine: u64,
    cause: String,
}

#[derive(Default, Serialize)]
struct Paths {
    parent: Vec<u32>,
    function: Vec<u32>,
    calls: Vec<u64>,
    own: Vec<Vec<u64>>,
}

/// Distinct items, which the page refers to by their places.
pub(super) struct Numbered<T> {
    pub items: Vec<T>,
    places: HashMap<T, u64>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { items: Vec::new(), places: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn place(&mut self, item: T) -> u64 {
        *self.places.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u64 - 1
        })
    }
}

impl Data {
    pub fn new(profile: &Profile, totals: &Totals, heat: Heat) -> Self {
        let measured = profile.run.measured;
        let kernel_measured = measured.contains(Group::Kernel);
        let first =
            Part { name: if kernel_measured { "user" } else { "wall time" }, measured: true };
        let groups = Group::PARTS
            .map(|group| Part { name: group.name(), measured: measured.contains(group) });
        let (mut routines, mut leaves) = (Numbered::default(), Numbered::default());
        let leaf_of_event: Vec<_> = (profile.events.events().iter())
            .map(|event| Some(leaves.place(leaf_of(event, &mut routines)?)))
            .collect();
        Self {
            command: command_line(profile),
            facts: run_facts(profile, totals),
            notices: caveats::of_run(profile),
            notes: caveats::of_threads(totals),
            kernel_measured,
            parts: [first].into_iter().chain(groups).collect(),
            functions: profiled_functions(profile, totals, &mut routines),
            routines: routines.items,
            leaves: leaves.items,
            paths: paths(totals, &leaf_of_event),
            heat,
        }
    }
}

/// `None` for a counter, which takes no time.
fn leaf_of(event: &Event, routines: &mut Numbered<Routine>) -> Option<Leaf> {
    let share = event.shares().find(|share| share.exclusive)?;
    let (prefix, name) = share.routine?;
    let cause = match (Sink::of(event)?, &event.cause) {
        (_, Cause::Unnamed) => None,
        (Sink::Blocked(place), _) => place.map(|place| format!("in {}", printable(&place))),
        (_, Cause::Task { .. }) => culprit(event).map(|task| format!("behind {task}")),
        _ => culprit(event),
    };
    let routine = routines.place(Routine::new(share.group, &[prefix, name].concat()));
    Some(Leaf { routine, cause: cause.unwrap_or_default() })
}

fn paths(totals: &Totals, leaf_of_event: &[Option<u64>]) -> Paths {
    let mut paths = Paths::default();
    for node in &totals.tree.nodes {
        let leaves = node.own.events().iter().filter_map(|&(event, amount)| {
            Some([(*leaf_of_event.get(event as usize)?)?, amount.calls, amount.exclusive_ns])
        });
        paths.parent.push(node.parent);
        paths.function.push(node.function);
        paths.calls.push(node.calls);
        paths.own.push([node.own.user_ns].into_iter().chain(leaves.flatten()).collect());
    }
    paths
}

fn run_facts(profile: &Profile, totals: &Totals) -> Vec<Fact> {
    let run = &profile.run;
    let hosts = match totals.hosts.len() {
        0 | 1 => totals.hosts.first().filter(|host| !host.is_empty()).map(|host| printable(host)),
        several => Some(counted(several as u64, "host")),
    };
    let processes = totals.processes.len() as u64;
    let has_losses = profile.losses.values().any(|&times| times > 0);
    let facts = [
        ("ran for", Some(duration(run.duration_ns))),
        ("from", start_of(run)),
        ("on", hosts),
        ("Linux", (!run.kernel_release.is_empty()).then(|| printable(&run.kernel_release))),
        ("processes", (processes > 1).then(|| count(processes))),
        ("threads", Some(count(totals.threads.len() as u64))),
        ("losses", (!has_losses).then(|| "none".to_owned())),
        ("ktau's own work, cut out", (totals.ktau_ns > 0).then(|| duration(totals.ktau_ns))),
    ];
    given(facts).chain(estimate_facts(profile, totals.whole())).collect()
}

/// The facts that have a value.
pub(super) fn given<const N: usize>(
    facts: [(&str, Option<String>); N],
) -> impl Iterator<Item = Fact> {
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)))
}

pub(super) fn estimate_facts(profile: &Profile, cost: &Cost) -> impl Iterator<Item = Fact> {
    let estimates = profile.run.calibration.map(|it| it.estimate(cost, &profile.events));
    let amount = |ns| time_and_share(ns, cost.wall_ns());
    let unseen = estimates.filter(|_| profile.run.measured.contains(Group::Kernel));
    given([
        ("estimated overhead", estimates.map(|it| amount(it.overhead_ns))),
        ("unseen kernel time", unseen.map(|it| amount(it.unseen_kernel_ns))),
    ])
}
