//! Joins a tree that was made from call events with what the program said of its regions.
//!
//! Errors, labels and the like are no call events. Only the client's own tree has them, while the
//! tree with the probed calls, or that of a replay, is made by another driver.

use std::collections::{HashMap, HashSet};

use crate::model::annotations::ALLOCATION_COUNTERS;
use crate::model::event::EventTable;
use crate::model::mpi::Mpi;
use crate::model::profile::{CallTree, Function, Thread};

/// `thread` without its costs: all that [`annotated`] takes from it.
pub fn annotations_of(thread: &Thread) -> Thread {
    let mut tree = CallTree::default();
    for function in &thread.tree.functions[1..] {
        let Function { name, file, line, separate, .. } = function;
        let (name, file) = (name.clone(), file.clone());
        let bare = Function { name, file, line: *line, separate: *separate, ..Function::default() };
        let mut kept = bare.clone();
        copy_annotations(function, &mut kept);
        if kept != bare {
            tree.functions.push(kept);
        }
    }
    let mpi = thread.mpi.clone().map(|mpi| Mpi { collectives: Vec::new(), ..mpi });
    Thread { tree, mpi, stacks: None, ..thread.clone() }
}

/// The calls and costs of `measured`, and all else from `described`.
pub fn annotated(measured: Thread, mut described: Thread) -> Thread {
    let mut tree = measured.tree;
    let functions = described.tree.functions.iter().skip(1);
    let by_identity: HashMap<_, _> = functions.map(|it| (it.identity(), it)).collect();
    for function in &mut tree.functions[1..] {
        if let Some(source) = by_identity.get(&function.identity()) {
            copy_annotations(source, function);
        }
    }
    // A function that was always skipped has no calls, and so is in no other tree.
    let measured_functions: HashSet<_> = tree.functions.iter().map(Function::identity).collect();
    for function in &described.tree.functions {
        if function.skipped_calls > 0 && !measured_functions.contains(&function.identity()) {
            tree.functions.push(Function { slowest: Vec::new(), ..function.clone() });
        }
    }
    described.metadata.extend(measured.metadata);
    // Traces of version 1 have labels as calls alone.
    let labels = if measured.labels.is_empty() { described.labels } else { measured.labels };
    Thread { tree, ktau_ns: measured.ktau_ns, labels, ..described }
}

/// Gives each call path of `with_probes` the allocations that the client counted on it. They go to
/// the first path that is the client's once the probed functions are left out.
pub fn move_allocations(linked: &CallTree, with_probes: &mut CallTree, events: &EventTable) {
    let mut children = HashMap::new();
    for (index, node) in linked.nodes.iter().enumerate().skip(1) {
        let function = linked.functions[node.function as usize].identity();
        children.insert((node.parent as usize, function), index);
    }
    let is_allocation = |id| {
        let name = events.get(id).map(|event| event.name.as_str());
        ALLOCATION_COUNTERS.iter().any(|&(_, counter)| name == Some(counter))
    };
    // For each node so far, the client's node of the same linked regions.
    let mut counterparts: Vec<Option<usize>> = Vec::new();
    let mut moved = HashSet::new();
    for node in &mut with_probes.nodes {
        let function = &with_probes.functions[node.function as usize];
        let counterpart = match counterparts.get(node.parent as usize) {
            None => Some(0),
            Some(&caller) if function.probed => caller,
            Some(&caller) => {
                caller.and_then(|it| children.get(&(it, function.identity())).copied())
            }
        };
        counterparts.push(counterpart);
        let Some(source) = counterpart.filter(|&source| moved.insert(source)) else { continue };
        for &(id, amount) in linked.nodes[source].own.events() {
            if is_allocation(id) {
                node.own.add_event(id, amount);
            }
        }
    }
}

fn copy_annotations(from: &Function, to: &mut Function) {
    to.labels.clone_from(&from.labels);
    to.errors = from.errors;
    (to.polls, to.suspended_ns) = (from.polls, from.suspended_ns);
    to.unwound = to.unwound.max(from.unwound);
    if from.throttled {
        (to.throttled, to.throttled_at_ns) = (true, from.throttled_at_ns);
    }
    to.skipped_calls = from.skipped_calls;
}
