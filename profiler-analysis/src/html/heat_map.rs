//! The heat map: each function's self time in each thread, or in each rank of an MPI job.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use ktau_core::model::cost::Cost;
use ktau_core::model::event::EventTable;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::{CallTree, Profile, Thread};
use ktau_core::text::printable;
use serde::Serialize;

use super::numbered::Numbered;
use crate::load;
use crate::names::{row_label, thread_label};
use crate::overview::Overview;
use crate::parts::{PART_COUNT, Splitter, own_costs};
use crate::ranks::{Rank, Ranks, RanksBuilder};

/// With many columns there are fewer rows, which keeps the file to some megabytes.
const MOST_CELLS: usize = 160_000;
const LEAST_ROWS: usize = 8;
const MOST_ROWS: usize = 30;
const MOST_OUTLIERS: usize = 200;

#[derive(Serialize)]
pub(super) struct HeatMap {
    unit: &'static str,
    columns: Vec<(String, String)>,
    rows: Vec<Row>,
    outliers: Vec<Outlier>,
    #[serde(rename = "outlierCount")]
    outlier_count: usize,
}

#[derive(Serialize)]
struct Row {
    function: usize,
    parts: [Vec<u64>; PART_COUNT],
    absent: Vec<usize>,
}

#[derive(Serialize)]
struct Outlier {
    column: usize,
    function: usize,
    sentence: String,
}

struct ThreadTimes {
    /// N, C and T.
    numbers: [u32; 3],
    labels: (String, String),
    /// By the place of a function's name. There may be millions, hence `f32`.
    cells: Vec<(u32, [f32; PART_COUNT])>,
}

/// Which functions make a row is known only at the end, so this keeps them all.
#[derive(Default)]
pub(super) struct HeatMapBuilder {
    names: Numbered<(String, String)>,
    /// Empty once there is a second rank, and the columns are ranks.
    threads: Vec<ThreadTimes>,
    /// From then on, the launcher is left out.
    has_rank: bool,
    splitter: Splitter,
}

impl HeatMapBuilder {
    /// `ranks` is how many there have been so far, with this thread's.
    pub fn add(&mut self, events: &EventTable, thread: &Thread, ranks: usize) {
        if ranks > 1 || thread.rank.is_some() && !self.has_rank {
            self.threads.clear();
        }
        self.has_rank |= thread.rank.is_some();
        if ranks > 1 || thread.rank.is_none() && self.has_rank {
            return;
        }
        self.splitter.learn(events);
        let tree = &*Frames::Program.of(thread);
        let own = own_costs(tree);
        let cells = own.iter().enumerate().map(|(function, own)| {
            let name = self.names.place(name_and_object(tree, function));
            (name as u32, self.splitter.parts(own))
        });
        let numbers = load::numbers(thread);
        let short =
            format!("{}.{}.{} {}", numbers[0], numbers[1], numbers[2], printable(&thread.name));
        let labels = (short, thread_label(thread));
        self.threads.push(ThreadTimes { numbers, labels, cells: cells.collect() });
    }

    /// `own` has each function's own cost, with that of its library calls.
    pub fn finish(
        mut self,
        (profile, overview): (&Profile, &Overview),
        of_ranks: &RanksBuilder,
        own: &[Cow<Cost>],
    ) -> HeatMap {
        let (totals, no_ranks) = (&overview.totals, Ranks::default());
        let ranks = overview.ranks.as_ref().unwrap_or(&no_ranks);
        self.threads.sort_by_key(|thread| thread.numbers);
        let by_node: BTreeMap<u32, &Rank> =
            ranks.ranks.iter().map(|rank| (rank.node, rank)).collect();
        let column_of_node: HashMap<u32, usize> = by_node.keys().copied().zip(0..).collect();
        let by_rank = by_node.len() > 1;
        let columns: Vec<_> = match by_rank {
            true => by_node
                .values()
                .map(|rank| (rank.node.to_string(), format!("rank {rank}")))
                .collect(),
            false => self.threads.iter().map(|thread| thread.labels.clone()).collect(),
        };

        let functions: HashMap<String, usize> = (0..totals.flat.len())
            .rev()
            .map(|index| (row_label(&totals.tree, index), index))
            .collect();
        let outliers = ranks.outliers.iter().take(MOST_OUTLIERS).filter_map(|outlier| {
            Some(Outlier {
                column: *column_of_node.get(&outlier.rank.node)?,
                function: *functions.get(&outlier.function)?,
                sentence: outlier.explanation(profile),
            })
        });
        let outliers: Vec<_> = outliers.collect();

        // Sleeping threads must not lead. The ranks' figures lack them already.
        let times_ns = own.iter().enumerate().map(|(function, own)| match by_rank {
            true => {
                let parts = of_ranks.parts(&row_label(&totals.tree, function));
                parts.flat_map(|(_, parts)| parts).sum::<f32>() as u64
            }
            false => own.on_cpu_ns(&profile.events),
        });
        let chosen = chosen_functions(&Vec::from_iter(times_ns), &outliers, columns.len());
        let names: Vec<_> =
            chosen.iter().map(|&index| name_and_object(&totals.tree, index)).collect();
        let row_of_name = |name| names.iter().position(|chosen| chosen == name);
        let row_of_name: Vec<_> = self.names.items.iter().map(row_of_name).collect();
        let mut cells = vec![vec![None; columns.len()]; chosen.len()];
        if by_rank {
            for (row, &function) in cells.iter_mut().zip(&chosen) {
                for (node, parts) in of_ranks.parts(&row_label(&totals.tree, function)) {
                    row[column_of_node[&node]] = Some(*parts);
                }
            }
        }
        for (column, thread) in self.threads.iter().enumerate() {
            for (name, parts) in &thread.cells {
                if let Some(row) = row_of_name[*name as usize] {
                    let sums = cells[row][column].get_or_insert([0.0; PART_COUNT]);
                    for (sum, ns) in sums.iter_mut().zip(parts) {
                        *sum += ns;
                    }
                }
            }
        }
        HeatMap {
            unit: if by_rank { "rank" } else { "thread" },
            columns,
            rows: chosen
                .into_iter()
                .zip(cells)
                .map(|(function, cells)| row(function, &cells))
                .collect(),
            outliers,
            outlier_count: ranks.outliers.len(),
        }
    }
}

fn name_and_object(tree: &CallTree, function: usize) -> (String, String) {
    (row_label(tree, function), tree.functions[function].object.clone())
}

/// The functions with the worst outliers and those with the most self time, most time first.
fn chosen_functions(times_ns: &[u64], outliers: &[Outlier], columns: usize) -> Vec<usize> {
    let most = (MOST_CELLS / columns.max(1)).clamp(LEAST_ROWS, MOST_ROWS);
    let mut by_time: Vec<_> = (0..times_ns.len()).collect();
    by_time.sort_by_key(|&index| Reverse(times_ns[index]));
    let mut chosen = HashSet::new();
    let with_time = by_time.iter().copied().filter(|&index| times_ns[index] > 0);
    for index in outliers.iter().map(|outlier| outlier.function).chain(with_time) {
        if chosen.len() < most {
            chosen.insert(index);
        }
    }
    by_time.retain(|index| chosen.contains(index));
    by_time
}

fn row(function: usize, cells: &[Option<[f32; PART_COUNT]>]) -> Row {
    let times = |part: usize| {
        let times = cells.iter().map(|cell| cell.map_or(0, |parts| parts[part] as u64));
        if times.clone().any(|ns| ns > 0) { times.collect() } else { Vec::new() }
    };
    let absent = (0..cells.len()).filter(|&column| cells[column].is_none());
    Row { function, parts: std::array::from_fn(times), absent: absent.collect() }
}
