//! What a thread has done between two readings of it.

use std::collections::HashMap;
use std::hash::Hash;

use crate::model::annotations::SET_ASIDE_NS;
use crate::model::cost::Cost;
use crate::model::cost_difference::fit;
use crate::model::event::EventTable;
use crate::model::mpi::{Mpi, Traffic};
use crate::model::profile::{CallTree, Function, Node, Thread};
use crate::model::tree::TreeBuilder;

impl Thread {
    /// Both readings use `table`, and have neither stacks nor waits: those are recorded by interval.
    ///
    /// `kept` is what a reset has left of `earlier`, if there was one.
    #[must_use]
    pub fn since(mut self, earlier: &Self, kept: Option<&Self>, table: &EventTable) -> Self {
        let mut set_aside_ns = self.set_aside_ns().saturating_sub(earlier.set_aside_ns());
        let earlier_ns = earlier.wall_ns();
        let (kept, kept_ns) = kept.map_or((earlier, earlier_ns), |kept| (kept, kept.wall_ns()));
        // What the reset took from the earlier reading stays in the earlier intervals.
        take(&mut set_aside_ns, earlier_ns.saturating_sub(kept_ns));
        if let Some(stated) = self.metadata.get_mut(SET_ASIDE_NS) {
            *stated = set_aside_ns.to_string();
        }
        take(&mut self.ktau_ns, earlier.ktau_ns);
        self.lifetime_ns.iter_mut().for_each(|ns| take(ns, earlier.lifetime_ns.unwrap_or(0)));
        self.cpu_ns.iter_mut().for_each(|ns| take(ns, earlier.cpu_ns.unwrap_or(0)));
        self.losses = self.losses.without(&earlier.losses);
        // Otherwise a library that does not count its resets has begun the tree anew.
        if self.wall_ns() >= kept_ns {
            self.tree = tree_since(&self.tree, &kept.tree, table);
            self.take_annotations_of(kept, table);
        }
        self
    }

    pub fn wall_ns(&self) -> u64 {
        self.tree.total().wall_ns()
    }

    /// The least and the greatest value of a user event stay those of the whole run.
    fn take_annotations_of(&mut self, earlier: &Self, table: &EventTable) {
        subtract(
            &mut self.user_events,
            &earlier.user_events,
            |it| it.name.clone(),
            |it, old| {
                take(&mut it.count, old.count);
                (it.sum, it.sum_of_squares) =
                    (it.sum - old.sum, it.sum_of_squares - old.sum_of_squares);
                it.count > 0
            },
        );
        subtract(
            &mut self.labels,
            &earlier.labels,
            |it| it.name.clone(),
            |it, old| {
                take(&mut it.calls, old.calls);
                it.total = it.total.since(&old.total, table);
                it.calls > 0 || it.total != Cost::default()
            },
        );
        let (sites, earlier_sites) = (&mut self.allocation_sites, &earlier.allocation_sites);
        subtract(
            sites,
            earlier_sites,
            |it| (it.file.clone(), it.line),
            |it, old| {
                take(&mut it.count, old.count);
                take(&mut it.bytes, old.bytes);
                it.count > 0 || it.bytes > 0
            },
        );
        if let Some((mpi, earlier)) = self.mpi.as_mut().zip(earlier.mpi.as_ref()) {
            take_messages(mpi, earlier);
        }
    }
}

fn take(figure: &mut u64, earlier: u64) {
    *figure = figure.saturating_sub(earlier);
}

/// `reduce` takes an earlier row off its later one, and says whether anything is left.
fn subtract<Row, Key: Hash + Eq>(
    rows: &mut Vec<Row>,
    earlier: &[Row],
    key: impl Fn(&Row) -> Key,
    reduce: impl Fn(&mut Row, &Row) -> bool,
) {
    let earlier: HashMap<Key, &Row> = earlier.iter().map(|row| (key(row), row)).collect();
    rows.retain_mut(|row| earlier.get(&key(row)).is_none_or(|old| reduce(row, old)));
}

fn take_messages(mpi: &mut Mpi, earlier: &Mpi) {
    subtract(
        &mut mpi.messages,
        &earlier.messages,
        |it| (it.function.clone(), it.peer),
        |it, old| {
            take(&mut it.calls, old.calls);
            for (traffic, old) in [(&mut it.sent, old.sent), (&mut it.received, old.received)] {
                take(&mut traffic.messages, old.messages);
                take(&mut traffic.bytes, old.bytes);
            }
            it.calls > 0 || [it.sent, it.received] != [Traffic::default(); 2]
        },
    );
    subtract(
        &mut mpi.sizes,
        &earlier.sizes,
        |it| (it.function.clone(), it.bucket),
        |it, old| {
            take(&mut it.sent, old.sent);
            take(&mut it.received, old.received);
            it.sent > 0 || it.received > 0
        },
    );
    subtract(
        &mut mpi.collectives,
        &earlier.collectives,
        |it| it.identity(),
        |it, old| {
            take(&mut it.calls, old.calls);
            take(&mut it.inside_ns, old.inside_ns);
            it.before = it.before.without(&old.before);
            it.calls > 0
        },
    );
}

/// A call counts where it begins, and its duration where it ends.
fn tree_since(now: &CallTree, earlier: &CallTree, table: &EventTable) -> CallTree {
    // Equal paths and functions get equal numbers in the joint tree.
    let mut joint = TreeBuilder::default();
    let (old_functions, old_nodes) = joint.add_and_map(earlier, 0);
    let (functions, nodes) = joint.add_and_map(now, 0);
    let old_functions: HashMap<u32, &Function> =
        old_functions.into_iter().zip(&earlier.functions).collect();
    let old_nodes: HashMap<u32, &Node> = old_nodes.into_iter().zip(&earlier.nodes).collect();

    let mut tree = now.clone();
    for (function, index) in tree.functions.iter_mut().zip(&functions) {
        old_functions.get(index).into_iter().for_each(|old| take_figures(function, old));
    }
    for (node, index) in tree.nodes.iter_mut().zip(&nodes) {
        if let Some(old) = old_nodes.get(index) {
            take(&mut node.calls, old.calls);
            node.own = node.own.since(&old.own, table);
        }
    }
    tree.nodes[0].calls = 1;
    let whole = now.total().since(&earlier.total(), table);
    fit(&mut Vec::from_iter(tree.nodes.iter_mut().map(|node| &mut node.own)), &whole);
    without_unused(tree)
}

fn take_figures(function: &mut Function, old: &Function) {
    take(&mut function.skipped_calls, old.skipped_calls);
    take(&mut function.errors, old.errors);
    take(&mut function.unwound, old.unwound);
    take(&mut function.polls, old.polls);
    take(&mut function.suspended_ns, old.suspended_ns);
    function.durations = function.durations.since(&old.durations);
    let is_old = |unix_ns| old.slowest.iter().any(|call| call.started_unix_ns == unix_ns);
    function.slowest.retain(|call| !is_old(call.started_unix_ns));
}

/// Leaves out the paths and the functions in which nothing happened.
fn without_unused(mut tree: CallTree) -> CallTree {
    let has_figures = |it: &Function| {
        [it.skipped_calls, it.errors, it.unwound, it.polls, it.durations.count()] != [0; 5]
    };
    let mut is_used = vec![false; tree.nodes.len()];
    is_used[0] = true;
    for call in tree.functions.iter().flat_map(|function| &function.slowest) {
        is_used[call.node as usize] = true;
    }
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        is_used[index] |= node.calls > 0 || node.open || node.own != Cost::default();
        is_used[node.parent as usize] |= is_used[index];
    }
    let mut is_named = Vec::from_iter(tree.functions.iter().map(has_figures));
    let new_nodes = keep(&mut tree.nodes, &is_used);
    tree.nodes.iter().for_each(|node| is_named[node.function as usize] = true);
    let new_functions = keep(&mut tree.functions, &is_named);
    for node in &mut tree.nodes {
        node.parent = new_nodes[node.parent as usize];
        node.function = new_functions[node.function as usize];
    }
    for call in tree.functions.iter_mut().flat_map(|function| &mut function.slowest) {
        call.node = new_nodes[call.node as usize];
    }
    tree
}

/// Returns the new index of each item that is kept, by its old one.
fn keep<T>(items: &mut Vec<T>, is_kept: &[bool]) -> Vec<u32> {
    let mut flags = is_kept.iter();
    items.retain(|_| flags.next() == Some(&true));
    let number =
        |next: &mut u32, &is_kept: &bool| Some(std::mem::replace(next, *next + u32::from(is_kept)));
    is_kept.iter().scan(0, number).collect()
}
