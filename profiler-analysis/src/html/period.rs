//! What the page knows of a stretch of time: its findings, its costs by call path, and its waits.

use std::collections::{BTreeSet, HashMap};

use ktau_core::model::profile::Profile;
use ktau_core::model::waits::Wait;
use serde::Serialize;

use crate::chain::{Chain, occurrences};
use crate::findings::{self, Deeper};
use crate::overview::Overview;
use crate::parts::part_of;
use crate::totals::Totals;
use crate::waits::holdups;

/// A node of the page's tree, its calls, and its packed cost.
pub(super) type NodeCost = (u32, u64, Vec<u64>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Period {
    findings: Vec<Finding>,
    on_cpu: u64,
    queued: u64,
    blocked: u64,
    idle: Option<u64>,
    costs: Vec<NodeCost>,
    holdups: Vec<Holdup>,
    /// The causes that are left out: of held up threads, and of idle ones.
    more_holdups: [usize; 2],
}

#[derive(Serialize)]
struct Finding {
    text: String,
    notable: bool,
    /// The sort of view, and its function or part.
    deeper: Option<(&'static str, usize)>,
}

#[derive(Serialize)]
struct Holdup {
    #[serde(flatten)]
    chain: Chain,
    occurrences: String,
    idle: bool,
    /// Those on its stack.
    functions: BTreeSet<usize>,
}

impl Period {
    /// `functions` has the page's index for each function of the overview, if it has one.
    pub fn new(
        (profile, overview): (&Profile, &Overview),
        functions: &[Option<usize>],
        costs: Vec<NodeCost>,
        most_holdups: usize,
    ) -> Self {
        let totals = &overview.totals;
        let findings = findings::of(profile, overview).into_iter().map(|finding| Finding {
            text: finding.text,
            notable: finding.is_notable,
            deeper: finding.deeper.and_then(|deeper| view_of(deeper, functions)),
        });
        let times = totals.times(profile);
        let mut lists = [false, true].map(|is_idle| {
            let rows = totals.waits.rows.iter().flatten();
            holdups(rows.filter(|row| row.reason.is_idle == is_idle))
        });
        let more_holdups =
            lists.each_mut().map(|list| list.drain(most_holdups.min(list.len())..).len());
        let by_name = functions_by_name(totals, functions);
        let holdups = lists.iter().flatten().map(|holdup| {
            let Wait { reason, .. } = &holdup.wait;
            let on_stack = reason.stack.iter().filter_map(|name| by_name.get(name.as_str()));
            Holdup {
                chain: Chain::of(holdup, totals.processes.len() > 1),
                occurrences: occurrences(&holdup.wait),
                idle: reason.is_idle,
                functions: on_stack.flatten().copied().collect(),
            }
        });
        Self {
            findings: findings.collect(),
            on_cpu: times.on_cpu_ns(),
            queued: times.queued_ns,
            blocked: times.blocked_ns,
            idle: times.idle_ns,
            costs,
            holdups: holdups.collect(),
            more_holdups,
        }
    }
}

fn view_of(deeper: Deeper, functions: &[Option<usize>]) -> Option<(&'static str, usize)> {
    Some(match deeper {
        Deeper::Function(function) | Deeper::Tail(function) => ("function", functions[function]?),
        Deeper::Group(group) => ("group", part_of(group)),
        Deeper::Waits => ("waits", 0),
        Deeper::Noise => ("culprits", 0),
        Deeper::Programs => ("programs", 0),
        Deeper::Ranks => ("ranks", 0),
    })
}

fn functions_by_name<'a>(
    totals: &'a Totals,
    places: &[Option<usize>],
) -> HashMap<&'a str, Vec<usize>> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    for (function, place) in totals.tree.functions.iter().zip(places).skip(1) {
        by_name.entry(&function.name).or_default().extend(place);
    }
    by_name
}
