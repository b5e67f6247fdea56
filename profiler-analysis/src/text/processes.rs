//! The sums by program, and the tree of processes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::{count, counted, percent};

use super::branches::Branches;
use super::split::Split;
use super::{Order, Page, Table, left_out};
use crate::figures::time;
use crate::names::shorten;
use crate::processes::{Processes, with_descendants};

/// The most programs that the line for a process's other children names.
const PROGRAMS_NAMED: usize = 4;
/// Longer commands are cut, unless all rows are wanted.
const LONGEST_COMMAND: usize = 100;

/// Without SCHED, sleep is in all times.
fn busy_header(profile: &Profile) -> &'static str {
    if profile.run.measured.contains(Group::Sched) { "on CPU" } else { "wall" }
}

pub fn programs(page: &mut Page, profile: &Profile, processes: &Processes, order: &Order) {
    let mut whole = Cost::default();
    for program in &processes.programs {
        whole += &program.total;
    }
    let headers = ["processes", "threads", busy_header(profile), "share", "each"];
    let (split, whole_ns) =
        (Split::new(profile, &whole, page, headers.len()), whole.on_cpu_ns(&profile.events));
    let rows = processes.programs.iter().map(|program| {
        let ns = program.total.on_cpu_ns(&profile.events);
        let mut cells = vec![
            count(program.processes),
            count(program.threads),
            time(ns, 1),
            percent(ns, whole_ns),
            time(ns, program.processes),
        ];
        cells.extend(split.cells(&program.total, 1));
        (cells, program.name.clone())
    });
    let plural = if processes.by_cgroup { "Cgroups" } else { "Programs" };
    let heading = format!("{plural}, busiest first (each: the mean of a process)");
    order.table(page, &heading, &split.headers(&headers, processes.noun()), rows);
    split.explain(page);
}

enum Item {
    Process(usize),
    /// The children of one process that have no row.
    Rest(Vec<usize>),
}

struct Tree<'a> {
    processes: &'a Processes,
    children: Vec<Vec<usize>>,
    /// Each process's time on a CPU with that of its descendants.
    family_ns: Vec<u64>,
    shown: Vec<bool>,
}

impl<'a> Tree<'a> {
    /// Shows the `limit` processes with the busiest families.
    fn new(processes: &'a Processes, limit: usize) -> Self {
        let children = processes.children();
        let mut ordered = with_descendants(processes.roots(), &children);
        let mut family_ns: Vec<u64> = processes.all.iter().map(|it| it.on_cpu_ns).collect();
        for &index in ordered.iter().rev() {
            if let Some(parent) = processes.all[index].parent {
                family_ns[parent] = family_ns[parent].saturating_add(family_ns[index]);
            }
        }
        // No child's family has more time than its parent's and the sort is stable, so parents
        // come first.
        ordered.sort_by_key(|&index| Reverse(family_ns[index]));
        let mut shown = vec![false; ordered.len()];
        for &index in ordered.iter().take(limit) {
            shown[index] = true;
        }
        Self { processes, children, family_ns, shown }
    }

    fn items(&self, siblings: &[usize]) -> Vec<Item> {
        let (mut shown, rest): (Vec<usize>, Vec<usize>) =
            siblings.iter().partition(|&&index| self.shown[index]);
        shown.sort_by_key(|&index| Reverse(self.family_ns[index]));
        let rest = (!rest.is_empty()).then_some(Item::Rest(rest));
        shown.into_iter().map(Item::Process).chain(rest).collect()
    }

    /// The time of these processes and their descendants, and a label such as
    /// `(1,200 more: 600 cc1, 600 as)`.
    fn summed(&self, siblings: Vec<usize>) -> (u64, String) {
        let members = with_descendants(siblings, &self.children);
        let mut programs: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
        for process in members.iter().map(|&index| &self.processes.all[index]) {
            let (ns, processes) = programs.entry(&process.program).or_default();
            (*ns, *processes) = (ns.saturating_add(process.on_cpu_ns), *processes + 1);
        }
        let mut programs: Vec<_> = programs.into_iter().collect();
        programs.sort_by_key(|&(_, sums)| Reverse(sums));
        let named = programs.iter().take(PROGRAMS_NAMED);
        let mut named: Vec<_> =
            named.map(|(name, (_, n))| format!("{} {name}", count(*n))).collect();
        named.extend((programs.len() > PROGRAMS_NAMED).then(|| "...".to_owned()));
        let ns = programs.iter().fold(0, |sum: u64, (_, (ns, _))| sum.saturating_add(*ns));
        (ns, format!("({} more: {})", count(members.len() as u64), named.join(", ")))
    }
}

pub fn tree(page: &mut Page, profile: &Profile, processes: &Processes, order: &Order) {
    let (tree, roots) = (Tree::new(processes, order.limit()), processes.roots());
    let whole_ns = roots.iter().fold(0, |sum: u64, &root| sum.saturating_add(tree.family_ns[root]));
    let has_user_time = Remainder::of(profile.run.measured) == Remainder::User;
    let mut table = Table::new(["share", "total", "self", "user", "elapsed", "pid", "command"]);
    let mut branches = Branches::new(tree.items(&roots));
    while let Some((item, mut name)) = branches.next() {
        let mut cells = Vec::new();
        let family_ns = match item {
            Item::Process(index) => {
                let process = &processes.all[index];
                branches.descend(tree.items(&tree.children[index]));
                name += &match order.top {
                    Some(_) => shorten(&process.command, LONGEST_COMMAND),
                    None => process.command.clone(),
                };
                cells.extend([
                    time(process.on_cpu_ns, 1),
                    if has_user_time { time(process.user_ns, 1) } else { String::new() },
                    time(process.elapsed_ns, 1),
                    process.pid.to_string(),
                ]);
                tree.family_ns[index]
            }
            Item::Rest(siblings) => {
                let (ns, label) = tree.summed(siblings);
                name += &label;
                ns
            }
        };
        table
            .row([percent(family_ns, whole_ns), time(family_ns, 1)].into_iter().chain(cells), name);
    }
    let heading = format!(
        "{}, by time {} (total includes descendants)",
        counted(processes.all.len() as u64, "process"),
        if profile.run.measured.contains(Group::Sched) {
            "on the CPU"
        } else {
            "on or off the CPU"
        }
    );
    page.table(&heading, table);
    left_out(page, processes.all.len(), order.limit(), "process", "--top 0 or --by program");
}
