//! Makes one thread of a profile out of the engines that the thread has had.

use crate::engine::ArenaSnapshot;
use crate::model::annotations::Annotations;
use crate::model::cost::Cost;
use crate::model::losses::Losses;
use crate::model::profile::Thread;
use crate::model::tree::TreeBuilder;

#[derive(Clone, Default)]
pub struct ThreadBuilder {
    tree: TreeBuilder,
    annotations: Annotations,
    ktau_ns: u64,
    losses: Losses,
}

impl ThreadBuilder {
    /// Adds what one engine recorded, and keeps at most `slowest` calls of each function.
    pub fn add(&mut self, snapshot: &ArenaSnapshot, slowest: usize) {
        snapshot.add_to(&mut self.tree, slowest);
        snapshot.annotate(&mut self.annotations);
        self.add_own_work(snapshot.own_work.wall_ns());
        self.losses += &snapshot.losses;
    }

    /// Adds what the thread cost while no engine was recording.
    pub fn add_outside_functions(&mut self, cost: &Cost) {
        self.tree.node_mut(0).own += cost;
    }

    pub fn add_own_work(&mut self, time_ns: u64) {
        self.ktau_ns = self.ktau_ns.saturating_add(time_ns);
    }

    /// For a child process that starts with its parent's figures, and none of its losses.
    #[must_use]
    pub fn inherited(&self) -> Self {
        Self { losses: Losses::default(), ..self.clone() }
    }

    /// `thread`, with its call tree and annotations.
    pub fn finish(self, mut thread: Thread) -> Thread {
        thread.losses += &self.losses;
        let thread = Thread { tree: self.tree.finish(), ktau_ns: self.ktau_ns, ..thread };
        self.annotations.given_to(thread)
    }
}
