//! Keeps the stacks of finished threads in bounded memory, by folding the cheapest.

use crate::model::cost::Cost;
use crate::model::losses::Loss;
use crate::model::profile::Thread;
use crate::model::stacks::{FOLDED_FRAME, Stacks, UNKNOWN_FRAME};
use crate::model::tree::{Function, TreeBuilder};

/// The most frames, over all their call paths, that the finished threads of a run keep.
const MAX_NODES: usize = 100_000;
const FIRST_THRESHOLD_NS: u64 = 2000;

/// One threshold holds for all threads, so that the first do not take the room of the rest.
#[derive(Clone, Debug)]
pub struct StackFolding {
    most_nodes: usize,
    nodes: usize,
    /// A frame that took less with its callees is folded.
    threshold_ns: u64,
}

impl Default for StackFolding {
    fn default() -> Self {
        Self::new(MAX_NODES)
    }
}

impl StackFolding {
    pub fn new(most_nodes: usize) -> Self {
        Self { most_nodes, nodes: 0, threshold_ns: 0 }
    }

    /// Makes room for a new thread's stacks, in it and in the `earlier` ones.
    pub fn add<Place>(&mut self, new: &mut Thread, earlier: &mut [(Place, Thread)]) {
        self.nodes += self.fold(new);
        if self.nodes <= self.most_nodes {
            return;
        }
        // Every thread ends up with three nodes at most, and there are too few threads to fill this.
        while self.nodes > self.most_nodes / 4 * 3 && self.threshold_ns < u64::MAX {
            self.threshold_ns = self.threshold_ns.saturating_mul(2).max(FIRST_THRESHOLD_NS);
            let threads = earlier.iter_mut().map(|(_, thread)| thread).chain([&mut *new]);
            self.nodes = threads.map(|thread| self.fold(thread)).sum();
        }
    }

    /// Returns how many nodes the thread has left.
    fn fold(&self, thread: &mut Thread) -> usize {
        let Some(stacks) = &mut thread.stacks else { return 0 };
        if self.threshold_ns > 0 {
            let folded = stacks.rebuild(|total| total.wall_ns() >= self.threshold_ns);
            thread.losses.extend((folded > 0).then_some((Loss::StacksFolded, folded)));
        }
        stacks.tree.nodes.len()
    }
}

impl Stacks {
    /// Removes the frames in and below which nothing happened.
    pub fn drop_what_cost_nothing(&mut self) {
        self.rebuild(|total| *total != Cost::default());
    }

    /// Keeps the nodes whose total is wanted. The others' costs go to a [`FOLDED_FRAME`] under the
    /// nearest of those. Returns how many events and samples that moved.
    fn rebuild(&mut self, is_wanted: impl Fn(&Cost) -> bool) -> u64 {
        let (old, totals) = (&self.tree, self.tree.node_totals());
        let mut tree = TreeBuilder::default();
        tree.node_mut(0).own = old.nodes[0].own.clone();
        let mut functions = vec![None; old.functions.len()];
        // The new number of each node that is kept.
        let mut kept = vec![Some(0)];
        let mut moved = 0;
        for (node, total) in old.nodes.iter().zip(&totals).skip(1) {
            let function = &old.functions[node.function as usize];
            let is_special = [UNKNOWN_FRAME, FOLDED_FRAME].contains(&function.name.as_str());
            let is_kept = is_wanted(total) || is_special && *total != Cost::default();
            let parent = kept[node.parent as usize];
            kept.push(parent.filter(|_| is_kept).map(|parent| {
                let index = &mut functions[node.function as usize];
                let index = *index.get_or_insert_with(|| tree.function(function));
                let child = tree.child(parent, index);
                tree.node_mut(child).own += &node.own;
                child
            }));
            if let Some(parent) = parent.filter(|_| !is_kept && *total != Cost::default()) {
                let folded = tree.function(&Function::frame(FOLDED_FRAME, ""));
                let child = tree.child(parent, folded);
                tree.node_mut(child).own += total;
            }
            if kept.last() == Some(&None) && function.name != FOLDED_FRAME {
                let calls = node.own.events().iter().map(|(_, amount)| amount.calls);
                moved = calls.fold(moved + node.own.samples, u64::saturating_add);
            }
        }
        self.tree = tree.finish();
        self.tree.nodes.shrink_to_fit();
        self.tree.functions.shrink_to_fit();
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `main` calls `costly`, and so many cheap functions that each call one more.
    fn thread(cheap: usize) -> Thread {
        let mut tree = TreeBuilder::default();
        let mut add = |parent: u32, name: &str, user_ns: u64| {
            let function = tree.function(&Function::frame(name, "app"));
            let node = tree.child(parent, function);
            (tree.node_mut(node).own.user_ns, tree.node_mut(node).own.samples) = (user_ns, 1);
            node
        };
        let main = add(0, "main", 1);
        add(main, "costly", 1_000_000);
        for number in 0..cheap {
            let caller = add(main, &format!("cheap{number}"), 1000);
            add(caller, "inner", 1500);
        }
        Thread {
            stacks: Some(Stacks { tree: tree.finish(), ..Stacks::default() }),
            ..Thread::default()
        }
    }

    #[test]
    fn past_the_limit_the_cheapest_frames_of_all_threads_fold_and_no_total_changes() {
        let (mut folding, mut threads) = (StackFolding::default(), Vec::new());
        for number in 0..4 {
            let mut new = thread(MAX_NODES / 5);
            folding.add(&mut new, &mut threads);
            assert_eq!(new.losses.get(Loss::StacksFolded) > 0, number >= 2);
            threads.push(((), new));
        }
        let total = thread(MAX_NODES / 5).stacks.unwrap().tree.total();
        for (_, thread) in threads {
            assert_eq!(thread.losses.get(Loss::StacksFolded), 2 * MAX_NODES as u64 / 5);
            let tree = thread.stacks.unwrap().tree;
            let names: Vec<&str> = tree.functions[1..].iter().map(|it| it.name.as_str()).collect();
            assert_eq!(
                (&names[..], tree.total()),
                (&["main", "costly", FOLDED_FRAME][..], total.clone())
            );
        }
    }
}
