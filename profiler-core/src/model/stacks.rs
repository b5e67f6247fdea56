//! A thread's cost by the stacks at which it arose.

use crate::model::cost::{Cost, apportion};
use crate::model::tree::{CallTree, TreeBuilder};
use crate::units::percent;

/// The frame under which hangs whatever could not be unwound to its root.
pub const UNKNOWN_FRAME: &str = "[unknown]";

/// The frame that takes the stacks for which there was no room.
pub const FOLDED_FRAME: &str = "[folded]";

/// Kernel events are counted exactly at their stack; user time is shared out by samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stacks {
    /// Its functions are [frames](crate::model::tree::Function::frame), and its nodes have no
    /// calls. Their own costs, which hold the samples, add up to the thread's total.
    pub tree: CallTree,
    pub unwinding: Unwinding,
}

/// How many kernel events and samples there were, and how many had a stack that reached its root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unwinding {
    pub all: u64,
    pub whole: u64,
}

impl Unwinding {
    /// `None` if there was nothing to unwind.
    pub fn whole_share(self) -> Option<f64> {
        (self.all > 0).then(|| self.whole.min(self.all) as f64 / self.all as f64)
    }

    /// A line for the reader if so few stacks were whole that callers lack much of their cost.
    pub fn warning(self) -> Option<String> {
        const ENOUGH: f64 = 0.99;
        self.whole_share().filter(|&share| share < ENOUGH).map(|_| {
            format!(
                "Only {} of the stacks are whole. The rest hang under {UNKNOWN_FRAME}, and are \
                 missing from their callers' totals.",
                percent(self.whole, self.all)
            )
        })
    }
}

impl std::ops::AddAssign for Unwinding {
    fn add_assign(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.whole = self.whole.saturating_add(other.whole);
    }
}

impl Stacks {
    /// Divides the thread's user time among the nodes by their samples, to the nanosecond. With no
    /// samples it stays at the root.
    pub fn share_out_user_time(&mut self, user_ns: u64) {
        let samples: Vec<u64> = self.tree.nodes.iter().map(|node| node.own.samples).collect();
        for (node, share_ns) in self.tree.nodes.iter_mut().zip(apportion(user_ns, &samples)) {
            node.own.user_ns = share_ns;
        }
    }
}

/// The sum of the stacks of several threads.
#[derive(Clone, Debug, Default)]
pub(super) struct StacksBuilder {
    tree: TreeBuilder,
    /// `None` until a thread has had stacks.
    unwinding: Option<Unwinding>,
}

impl StacksBuilder {
    pub fn add(&mut self, stacks: &Stacks) {
        self.tree.add(&stacks.tree, 0);
        *self.unwinding.get_or_insert_default() += stacks.unwinding;
    }

    /// Adds a thread that has no stacks, so that the sum still is that of all threads.
    pub fn add_at_root(&mut self, total: &Cost) {
        self.tree.node_mut(0).own += total;
    }

    pub fn nodes(&self) -> usize {
        self.tree.tree().nodes.len()
    }

    pub fn stacks(&self) -> Option<Stacks> {
        self.unwinding.map(|unwinding| Stacks { tree: self.tree.tree().clone(), unwinding })
    }
}
