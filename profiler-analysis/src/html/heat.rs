//! The heat map: each function's self time in each thread, or in each rank of an MPI job.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use ktau_core::event::EventTable;
use ktau_core::profile::{Profile, Thread};
use ktau_core::text::printable;
use serde::Serialize;

use super::data::Numbered;
use crate::load;
use crate::names::{row_label, thread_label};
use crate::parts::{PART_COUNT, Splitter, own_costs};
use crate::ranks::{Rank, RanksBuilder};
use crate::totals::Totals;

/// With many columns there are fewer rows, which keeps the file to some megabytes.
const MOST_CELLS: usize = 160_000;
const LEAST_ROWS: usize = 8;
const MOST_ROWS: usize = 30;
const MOST_OUTLIERS: usize = 200;

#[derive(Serialize)]
pub(super) struct Heat {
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
pub(super) struct HeatBuilder {
    names: Numbered<String>,
    /// Empty once there is a second rank, and the columns are ranks.
    threads: Vec<ThreadTimes>,
    ranks: RanksBuilder,
    splitter: Splitter,
}

impl HeatBuilder {
    pub fn add(&mut self, events: &EventTable, thread: &Thread) {
        if thread.rank.is_some() {
            self.ranks.add(events, thread);
        }
        if self.ranks.rank_count() > 1 {
            return self.threads.clear();
        }
        self.splitter.learn(events);
        let own = own_costs(&thread.tree);
        let cells = own.iter().enumerate().map(|(function, own)| {
            let name = self.names.place(row_label(&thread.tree, function));
            (name as u32, self.splitter.parts(own))
        });
        let numbers = load::numbers(thread);
        let short =
            format!("{}.{}.{} {}", numbers[0], numbers[1], numbers[2], printable(&thread.name));
        let labels = (short, thread_label(thread));
        self.threads.push(ThreadTimes { numbers, labels, cells: cells.collect() });
    }

    pub fn finish(mut self, profile: &Profile, totals: &Totals) -> Heat {
        let ranks = self.ranks.finish(&profile.events);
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

        let functions: HashMap<String, usize> =
            (0..totals.flat.len()).rev().map(|index| (totals.label(index), index)).collect();
        let outliers = ranks.outliers.iter().take(MOST_OUTLIERS).filter_map(|outlier| {
            Some(Outlier {
                column: *column_of_node.get(&outlier.rank.node)?,
                function: *functions.get(&outlier.function)?,
                sentence: outlier.explanation(profile),
            })
        });
        let outliers: Vec<_> = outliers.collect();

        let chosen = chosen_functions(totals, &outliers, columns.len());
        let row_of_name = |name| chosen.iter().position(|index| functions.get(name) == Some(index));
        let row_of_name: Vec<_> = self.names.items.iter().map(row_of_name).collect();
        let mut cells = vec![vec![None; columns.len()]; chosen.len()];
        if by_rank {
            for (row, &function) in cells.iter_mut().zip(&chosen) {
                for (node, parts) in self.ranks.parts(&totals.label(function)) {
                    row[column_of_node[&node]] = Some(*parts);
                }
            }
        }
        for (column, thread) in self.threads.iter().enumerate() {
            for (name, parts) in &thread.cells {
                if let Some(row) = row_of_name[*name as usize] {
                    let sums = cells[row][column].get_or_insert([0.0; PART_COUNT]);
                    sums.iter_mut().zip(parts).for_each(|(sum, ns)| *sum += ns);
                }
            }
        }
        Heat {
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

/// The functions with the worst outliers and those with the most self time, most time first.
fn chosen_functions(totals: &Totals, outliers: &[Outlier], columns: usize) -> Vec<usize> {
    let most = (MOST_CELLS / columns.max(1)).clamp(LEAST_ROWS, MOST_ROWS);
    let mut by_time: Vec<_> = (0..totals.flat.len()).collect();
    by_time.sort_by_cached_key(|&index| Reverse(totals.flat[index].own.wall_ns()));
    let mut chosen = HashSet::new();
    for index in outliers.iter().map(|outlier| outlier.function).chain(by_time.iter().copied()) {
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
