//! The figures in the page. `page/profile.js` describes each field.

use std::borrow::Cow;

use ktau_core::Group;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration, percent};
use serde::Serialize;

use super::facts::{Fact, estimate_facts, given};
use super::function::{Profiled, profiled_functions};
use super::heat_map::{HeatMap, HeatMapBuilder};
use super::leaves::{Leaves, Part, parts};
use super::parallel::Parallel;
use super::paths::Paths;
use super::period::Period;
use super::timeline::{Column, SMALLER_PATHS, TimelineBuilder};
use crate::caveats;
use crate::load::{self, Source};
use crate::names::{command_line, start_of};
use crate::overview::Overview;
use crate::parallel::{BetweenRanks, Listing};
use crate::parts::own_costs;
use crate::ranks::{OUTLIER_CAVEAT, RanksBuilder};
use crate::totals::Totals;

/// The causes of waits that the page has, of either sort.
const MOST_HOLDUPS: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data {
    command: String,
    facts: Vec<Fact>,
    notices: Vec<String>,
    notes: Vec<String>,
    percentile_caveat: &'static str,
    outlier_caveat: &'static str,
    kernel_measured: bool,
    /// Whether the first part is user time.
    divided: bool,
    parts: Vec<Part>,
    #[serde(flatten)]
    leaves: Leaves,
    functions: Vec<Profiled>,
    paths: Paths,
    whole: Period,
    timeline: Vec<Column>,
    programs: Option<Listing>,
    heat: HeatMap,
    parallel: Parallel,
}

impl Data {
    pub fn new(
        (profile, overview): (&Profile, &Overview),
        (heat, ranks): (HeatMapBuilder, RanksBuilder),
        between: BetweenRanks,
    ) -> Self {
        let totals = &overview.totals;
        let of_program = match totals.has_frames() {
            true => Cow::Owned(totals.tree.without_library_frames(None)),
            false => Cow::Borrowed(&totals.tree),
        };
        let with_libraries = own_costs(&of_program);
        let mut leaves = Leaves::default();
        let (packer, idle) = (leaves.packer(&profile.events), totals.idle(profile));
        let costs = (0..).zip(&totals.tree.nodes).map(|(index, node)| {
            (index, node.calls, packer.packed(&node.own, idle.of_node(index as usize)))
        });
        let functions = Vec::from_iter((0..totals.flat.len()).map(Some));
        let launcher = caveats::of_launcher(profile, &overview.launcher);
        Self {
            command: command_line(profile),
            facts: run_facts(profile, totals),
            notices: caveats::of_run(profile),
            notes: launcher.into_iter().chain(caveats::of_threads(profile, totals)).collect(),
            percentile_caveat: caveats::PERCENTILE_ERROR,
            outlier_caveat: OUTLIER_CAVEAT,
            kernel_measured: profile.run.measured.contains(Group::Kernel),
            divided: Remainder::of(profile.run.measured) == Remainder::User,
            parts: parts(profile, totals.waits.rows.is_some()),
            functions: profiled_functions(profile, totals, &with_libraries, &packer),
            paths: Paths::new(&totals.tree, &of_program),
            whole: Period::new((profile, overview), &functions, costs.collect(), MOST_HOLDUPS),
            leaves,
            timeline: Vec::new(),
            programs: (overview.programs.len() > 1).then(|| programs(profile, overview)),
            heat: heat.finish((profile, overview), &ranks, &with_libraries),
            parallel: Parallel::new(profile, between),
        }
    }

    /// Does nothing unless `source`, which `overview` is of, is a history of several intervals.
    pub fn add_timeline(
        &mut self,
        source: &Source,
        overview: &Overview,
    ) -> Result<(), load::Error> {
        let Some(history) = source.history().filter(|it| it.intervals().len() > 1) else {
            return Ok(());
        };
        let builder = TimelineBuilder::new(overview, &mut self.leaves, &mut self.paths);
        let (columns, adds_up) = builder.read(source, history)?;
        self.timeline = columns;
        let meaning =
            "These had no room in the page's timeline. A report of this window alone has them.";
        self.functions.push(Profiled::placeholder(SMALLER_PATHS, meaning));
        if !adds_up {
            let notice = "The timeline does not add up to the whole, as when ktaud joins intervals \
                          while they are read. Make the page again.";
            self.notices.push(notice.into());
        }
        Ok(())
    }
}

fn programs(profile: &Profile, overview: &Overview) -> Listing {
    let all_ns = overview.totals.times(profile).on_cpu_ns();
    let rows = overview.programs.iter().map(|program| {
        let ns = program.total.on_cpu_ns(&profile.events);
        let cells =
            [count(program.processes), count(program.threads), duration(ns), percent(ns, all_ns)];
        (cells.to_vec(), program.name.clone())
    });
    Listing {
        heading: "Programs, busiest first",
        headers: match profile.run.measured.contains(Group::Sched) {
            true => &["processes", "threads", "on CPU", "share", "program"],
            false => &["processes", "threads", "wall", "share", "program"],
        },
        rows: rows.collect(),
    }
}

fn run_facts(profile: &Profile, totals: &Totals) -> Vec<Fact> {
    let run = &profile.run;
    let hosts = match totals.hosts.len() {
        0 | 1 => totals.hosts.first().map(|host| printable(host)),
        several => Some(counted(several as u64, "host")),
    };
    let processes = totals.processes.len() as u64;
    let has_losses = !profile.losses.is_empty();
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
