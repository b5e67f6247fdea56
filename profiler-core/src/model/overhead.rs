//! Puts the overhead that is known by function or by thread on the call paths where it arose.

use crate::model::cost::apportion;
use crate::model::profile::{CallTree, FunctionKind, Thread};

impl Thread {
    /// The metadata in which a thread states what an interpreter's hooks add to each entry and each
    /// return of a function, in picoseconds.
    pub const HOOK_PS: &str = "ktau.hook_ps";

    /// Sets [`skipped_calls`](crate::model::cost::Cost::skipped_calls) and
    /// [`hook_ns`](crate::model::cost::Cost::hook_ns) of every node. Repeating it changes nothing.
    pub fn place_overhead(&mut self) {
        place_skipped_calls(&mut self.tree);
        let stated = self.metadata.get(Self::HOOK_PS);
        if let Some(boundary_ps) = stated.and_then(|ps| ps.parse().ok()) {
            place_hooks(&mut self.tree, boundary_ps);
        }
    }
}

/// Nobody saw where skipped calls were made. They are taken to have the callers of the function's
/// recorded calls, in the same proportions, or else the root.
fn place_skipped_calls(tree: &mut CallTree) {
    if tree.functions.iter().all(|function| function.skipped_calls == 0) {
        return;
    }
    let mut callers = vec![(vec![0], vec![0]); tree.functions.len()];
    for node in &mut tree.nodes {
        node.own.skipped_calls = 0;
        let (parents, calls) = &mut callers[node.function as usize];
        parents.push(node.parent);
        calls.push(node.calls);
    }
    for (function, (parents, calls)) in tree.functions.iter().zip(&callers) {
        for (&parent, share) in parents.iter().zip(apportion(function.skipped_calls, calls)) {
            let own = &mut tree.nodes[parent as usize].own;
            own.skipped_calls = own.skipped_calls.saturating_add(share);
        }
    }
}

/// Of a recorded call's two boundaries, one lies inside it and one in its caller.
fn place_hooks(tree: &mut CallTree, boundary_ps: u64) {
    let mut boundaries: Vec<u128> =
        tree.nodes.iter().map(|node| 2 * u128::from(node.own.skipped_calls)).collect();
    for (index, node) in tree.nodes.iter().enumerate().skip(1) {
        let function = &tree.functions[node.function as usize];
        if !function.probed && function.kind != FunctionKind::Wrapper {
            boundaries[index] += u128::from(node.calls);
            boundaries[node.parent as usize] += u128::from(node.calls);
        }
    }
    for (node, boundaries) in tree.nodes.iter_mut().zip(boundaries) {
        let hook_ns = boundaries.saturating_mul(boundary_ps.into()) / 1000;
        node.own.hook_ns = hook_ns.try_into().unwrap_or(u64::MAX);
    }
}
