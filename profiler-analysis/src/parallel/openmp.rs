//! How evenly the threads of each parallel construct share its work.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ktau_core::model::profile::{OpenMp, Thread};
use ktau_core::units::{count, percent};

use super::listing::Listing;
use crate::figures::time;
use crate::names::function_label;

/// Tasks are constructs too, but have no team.
const PARALLEL: &str = "omp parallel";

#[derive(Clone, Debug, Default)]
pub struct Constructs {
    /// By label, then by the N and C of a process.
    teams: BTreeMap<String, HashMap<(u32, u32), Team>>,
}

/// The threads of one process that ran a construct.
#[derive(Clone, Copy, Debug, Default)]
struct Team {
    threads: u64,
    most_calls: u64,
    work_ns: u64,
    most_work_ns: u64,
    wait_ns: u64,
}

/// Each figure but the threads is a sum over the processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    pub construct: String,
    pub calls: u64,
    /// In the largest team.
    pub threads: u64,
    /// A thread's time in the construct and its callees, without the waits there.
    pub mean_work_ns: u64,
    pub most_work_ns: u64,
    pub mean_wait_ns: u64,
}

impl Balance {
    /// What an even share of the work would have saved.
    pub fn imbalance_ns(&self) -> u64 {
        self.most_work_ns.saturating_sub(self.mean_work_ns)
    }
}

impl Constructs {
    pub fn add(&mut self, thread: &Thread) {
        let tree = &thread.tree;
        if tree.functions.iter().all(|function| function.openmp.is_none()) {
            return;
        }
        let function_of = |node: usize| tree.nodes[node].function as usize;
        // The work and the waiting at and below each node.
        let mut times = vec![[0_u64; 2]; tree.nodes.len()];
        let mut sums: BTreeMap<usize, (u64, [u64; 2])> = BTreeMap::new();
        let add = |to: &mut [u64; 2], more: [u64; 2]| {
            *to = [to[0].saturating_add(more[0]), to[1].saturating_add(more[1])];
        };
        for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            let function = &tree.functions[function_of(index)];
            let own_ns = node.own.wall_ns();
            let is_wait = function.openmp == Some(OpenMp::Wait);
            add(&mut times[index], if is_wait { [0, own_ns] } else { [own_ns, 0] });
            let below = times[index];
            add(&mut times[node.parent as usize], below);
            if function.openmp == Some(OpenMp::Construct) && function.name.starts_with(PARALLEL) {
                let (calls, sum) = sums.entry(function_of(index)).or_default();
                *calls = calls.saturating_add(node.calls);
                // Recursion counts once.
                if !tree.path_up(index).skip(1).any(|it| function_of(it) == function_of(index)) {
                    add(sum, below);
                }
            }
        }
        for (function, (calls, [work_ns, wait_ns])) in sums {
            let teams = self.teams.entry(function_label(&tree.functions[function])).or_default();
            let team = teams.entry((thread.node, thread.context)).or_default();
            *team = Team {
                threads: team.threads + 1,
                most_calls: team.most_calls.max(calls),
                work_ns: team.work_ns.saturating_add(work_ns),
                most_work_ns: team.most_work_ns.max(work_ns),
                wait_ns: team.wait_ns.saturating_add(wait_ns),
            };
        }
    }

    /// That with the most waiting first.
    pub fn balances(&self) -> Vec<Balance> {
        let balance = |(construct, teams): (&String, &HashMap<_, Team>)| {
            let sum =
                |figure: fn(&Team) -> u64| teams.values().map(figure).fold(0, u64::saturating_add);
            Balance {
                construct: construct.clone(),
                calls: sum(|team| team.most_calls),
                threads: teams.values().map(|team| team.threads).max().unwrap_or(0),
                mean_work_ns: sum(|team| team.work_ns / team.threads),
                most_work_ns: sum(|team| team.most_work_ns),
                mean_wait_ns: sum(|team| team.wait_ns / team.threads),
            }
        };
        let mut balances: Vec<_> = self.teams.iter().map(balance).collect();
        balances.sort_by_key(|balance| Reverse((balance.mean_wait_ns, balance.mean_work_ns)));
        balances
    }

    pub fn listing(&self) -> Listing {
        let rows = self.balances().into_iter().map(|it| {
            let times = [it.mean_work_ns, it.most_work_ns, it.mean_wait_ns].map(|ns| time(ns, 1));
            let imbalance = percent(it.imbalance_ns(), it.most_work_ns);
            (
                [&[count(it.calls), count(it.threads)][..], &times, &[imbalance]].concat(),
                it.construct,
            )
        });
        Listing {
            heading: "OpenMP constructs, for each thread of a team",
            headers: &[
                "calls",
                "threads",
                "mean work",
                "max work",
                "mean wait",
                "imbalance",
                "construct",
            ],
            rows: rows.collect(),
        }
    }
}
