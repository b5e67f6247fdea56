//! Keeps finished threads in bounded memory, and gives threads their numbers.

use std::collections::{BTreeMap, HashMap};

use crate::annotations::Annotations;
use crate::profile::{Role, Thread};
use crate::tree::TreeBuilder;

/// How many finished threads keep a profile of their own. Later ones fold into one row.
const KEPT_THREADS: usize = 16_384;
/// The name of that row, and of the loss that counts its threads.
const OVERFLOW_THREAD: &str = "[other threads]";
pub const THREADS_FOLDED: &str = "threads_folded";
/// The loss that counts the threads whose regions a profile lacks.
pub const THREADS_NOT_RECORDED: &str = "threads_not_recorded";

/// Where a thread belongs in the order of a run: its process's serial number, then its own.
pub type Place = (u64, u64);

#[derive(Clone, Debug, Default)]
pub struct Roster {
    kept: Vec<(Place, Thread)>,
    folded: u64,
    overflow: Thread,
    overflow_tree: TreeBuilder,
    overflow_annotations: Annotations,
}

impl Roster {
    /// False if that took next to no memory: the thread was folded, and had no new path or name.
    pub fn add(&mut self, place: Place, thread: Thread, slowest: usize) -> bool {
        if self.kept.len() < KEPT_THREADS {
            self.kept.push((place, thread));
            return true;
        }
        let rows_before = self.overflow_rows();
        self.folded += 1;
        self.overflow_tree.add(&thread.tree, slowest);
        self.overflow_annotations.add_thread(&thread);
        self.overflow.ktau_ns = self.overflow.ktau_ns.saturating_add(thread.ktau_ns);
        add_counts(&mut self.overflow.losses, thread.losses);
        self.overflow_rows() > rows_before
    }

    fn overflow_rows(&self) -> usize {
        self.overflow_tree.tree().nodes.len() + self.overflow_annotations.figures()
    }

    pub fn folded(&self) -> u64 {
        self.folded
    }

    /// The finished threads and the `live` ones, numbered and in order.
    ///
    /// A process's N is its rank. The first process of a rank has context 0; others of that rank
    /// get further contexts if `ranks_elsewhere`, since no N is known to be free, and otherwise
    /// join the processes without a rank, which fill the gaps and then number on.
    pub fn threads(&self, live: Vec<(Place, Thread)>, ranks_elsewhere: bool) -> Vec<Thread> {
        let mut threads: Vec<(Place, Thread)> = self.kept.iter().cloned().chain(live).collect();
        threads.sort_by_key(|&(place, _)| place);
        if self.folded > 0 {
            let overflow = Thread {
                name: OVERFLOW_THREAD.to_owned(),
                role: Role::Overflow(self.folded),
                rank: threads.first().filter(|_| ranks_elsewhere).and_then(|(_, first)| first.rank),
                tree: self.overflow_tree.tree().clone(),
                ..self.overflow.clone()
            };
            threads.push(((u64::MAX, 0), self.overflow_annotations.clone().given_to(overflow)));
        }
        number(&mut threads, ranks_elsewhere);
        let mut threads: Vec<Thread> = threads.into_iter().map(|(_, thread)| thread).collect();
        threads.sort_by_key(|thread| (thread.node, thread.context, thread.thread));
        threads
    }
}

/// Adds named counts, such as losses, to others.
pub fn add_counts(
    sums: &mut BTreeMap<String, u64>,
    counts: impl IntoIterator<Item = (impl Into<String>, u64)>,
) {
    for (name, count) in counts {
        let sum = sums.entry(name.into()).or_default();
        *sum = sum.saturating_add(count);
    }
}

fn number(threads: &mut [(Place, Thread)], ranks_elsewhere: bool) {
    let mut contexts: HashMap<u32, u32> = HashMap::new();
    let mut unranked = Vec::new();
    for process in threads.chunk_by_mut(|(a, _), (b, _)| a.0 == b.0) {
        match process.iter().find_map(|(_, thread)| thread.rank) {
            Some(rank) if ranks_elsewhere || !contexts.contains_key(&rank) => {
                let context = contexts.entry(rank).or_default();
                number_process(process, rank, *context);
                *context += 1;
            }
            _ => unranked.push(process),
        }
    }
    let free_nodes = (0..).filter(|node| !contexts.contains_key(node));
    for (process, node) in unranked.into_iter().zip(free_nodes) {
        process.iter_mut().for_each(|(_, thread)| thread.rank = None);
        number_process(process, node, 0);
    }
}

fn number_process(threads: &mut [(Place, Thread)], node: u32, context: u32) {
    for ((_, thread), index) in threads.iter_mut().zip(0..) {
        (thread.node, thread.context, thread.thread) = (node, context, index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(ranks: &[(u64, Option<u32>)], ranks_elsewhere: bool) -> Vec<(u32, [u32; 3])> {
        let live = (0..).zip(ranks).map(|(tid, &(process, rank))| {
            ((process, u64::from(tid)), Thread { tid, rank, ..Thread::default() })
        });
        let threads = Roster::default().threads(live.collect(), ranks_elsewhere);
        threads
            .iter()
            .map(|thread| (thread.tid, [thread.node, thread.context, thread.thread]))
            .collect()
    }

    #[test]
    fn ranks_keep_their_numbers_and_the_rest_fill_the_gaps() {
        let ranks = [(0, None), (1, Some(2)), (1, Some(2)), (2, Some(0)), (3, Some(0))];
        let expected =
            [(3, [0, 0, 0]), (0, [1, 0, 0]), (1, [2, 0, 0]), (2, [2, 0, 1]), (4, [3, 0, 0])];
        assert_eq!(numbers(&ranks, false), expected);
    }

    #[test]
    fn children_of_a_lone_rank_get_contexts() {
        assert_eq!(numbers(&[(0, Some(7)), (1, Some(7))], true), [(0, [7, 0, 0]), (1, [7, 1, 0])]);
    }
}
