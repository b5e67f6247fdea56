//! Keeps finished threads in bounded memory, and gives threads their numbers.

use std::collections::HashMap;

pub use crate::model::profile::Place;
use crate::model::profile::{Role, Thread};
use crate::model::stack_folding::StackFolding;
use crate::model::thread_sum::ThreadSum;
use crate::model::wait_folding::WaitFolding;

/// How many finished threads keep a profile of their own. Later ones fold into one row.
const KEPT_THREADS: usize = 16_384;
/// The name of that row.
const OVERFLOW_THREAD: &str = "[other threads]";

#[derive(Clone, Debug, Default)]
pub struct FinishedThreads {
    kept: Vec<(Place, Thread)>,
    stack_folding: StackFolding,
    wait_folding: WaitFolding,
    folded: u64,
    overflow: ThreadSum,
}

impl FinishedThreads {
    /// False if that took next to no memory: the thread was folded, and had no new path or name.
    pub fn add(&mut self, place: Place, mut thread: Thread, slowest: usize) -> bool {
        thread.place_overhead();
        if self.kept.len() < KEPT_THREADS {
            self.stack_folding.add(&mut thread, &mut self.kept);
            self.wait_folding.add(&mut thread);
            self.kept.push((place, thread));
            return true;
        }
        let rows_before = self.overflow.rows();
        self.folded += 1;
        self.overflow.add_other(thread, slowest);
        self.overflow.rows() > rows_before
    }

    pub fn folded(&self) -> u64 {
        self.folded
    }

    /// The finished threads and the `live` ones, numbered and in order.
    ///
    /// A process's N is its rank, for which MPI's own word goes before the environment's. The process
    /// of a rank that initialised MPI, or else its first, has context 0; others of that rank
    /// get further contexts if `ranks_elsewhere`, since no N is known to be free, and otherwise
    /// join the processes without a rank, which fill the gaps and then number on.
    pub fn threads(&self, mut live: Vec<(Place, Thread)>, ranks_elsewhere: bool) -> Vec<Thread> {
        for (_, thread) in &mut live {
            thread.place_overhead();
        }
        let mut threads: Vec<(Place, Thread)> = self.kept.iter().cloned().chain(live).collect();
        threads.sort_by_key(|&(place, _)| place);
        if self.folded > 0 {
            let overflow = Thread {
                name: OVERFLOW_THREAD.to_owned(),
                role: Role::Overflow(self.folded),
                rank: threads.first().filter(|_| ranks_elsewhere).and_then(|(_, first)| first.rank),
                ..self.overflow.clone().finish()
            };
            threads.push(((u64::MAX, 0), overflow));
        }
        number(&mut threads, ranks_elsewhere);
        share_peak_rss(&mut threads);
        let mut threads: Vec<Thread> = threads.into_iter().map(|(_, thread)| thread).collect();
        threads.sort_by_key(|thread| (thread.node, thread.context, thread.thread));
        threads
    }
}

/// Only one thread tells it: the main one while the process lives, and then the last to end.
fn share_peak_rss(threads: &mut [(Place, Thread)]) {
    for process in threads.chunk_by_mut(|(a, _), (b, _)| a.0 == b.0) {
        let peak = process.iter().filter_map(|(_, thread)| thread.peak_rss_bytes).max();
        for (_, thread) in process {
            thread.peak_rss_bytes = peak;
        }
    }
}

fn number(threads: &mut [(Place, Thread)], ranks_elsewhere: bool) {
    let mut contexts: HashMap<u32, u32> = HashMap::new();
    let mut unranked = Vec::new();
    let mut processes: Vec<_> = threads.chunk_by_mut(|(a, _), (b, _)| a.0 == b.0).collect();
    let world = |process: &[(Place, Thread)]| process.iter().find_map(|(_, it)| it.mpi_world());
    // Beside one rank of a larger job there are only its wrappers and children.
    let lone_rank = match processes.iter().filter_map(|it| world(it)).collect::<Vec<_>>()[..] {
        [(rank, 2..)] => Some(rank),
        _ => None,
    };
    let ranks_elsewhere = ranks_elsewhere || lone_rank.is_some();
    processes.sort_by_key(|process| world(process).is_none());
    for process in processes {
        if let Some(rank) = world(process).map(|(rank, _)| rank).or(lone_rank) {
            process.iter_mut().for_each(|(_, thread)| thread.rank = Some(rank));
        }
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
        for (_, thread) in &mut *process {
            thread.rank = None;
        }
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
        let threads = FinishedThreads::default().threads(live.collect(), ranks_elsewhere);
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
    fn the_process_that_initialised_mpi_has_the_rank_that_mpi_gave_it() {
        use crate::model::mpi::Mpi;
        let wrapper = Thread { tid: 1, rank: Some(0), ..Thread::default() };
        let mpi = Some(Mpi { world: Some((5, 8)), ..Mpi::default() });
        let live = vec![((0, 0), wrapper.clone()), ((1, 1), Thread { tid: 2, mpi, ..wrapper })];
        let threads = FinishedThreads::default().threads(live, false);
        let places = threads.iter().map(|it| (it.tid, it.rank, it.node, it.context));
        assert_eq!(places.collect::<Vec<_>>(), [(2, Some(5), 5, 0), (1, Some(5), 5, 1)]);
    }

    #[test]
    fn children_of_a_lone_rank_get_contexts() {
        assert_eq!(numbers(&[(0, Some(7)), (1, Some(7))], true), [(0, [7, 0, 0]), (1, [7, 1, 0])]);
    }
}
