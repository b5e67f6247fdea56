//! Finds the idle waits in a call tree.
//!
//! A cost knows in which routine it was blocked, and the waits know whether a function was idle in
//! that routine. Where it was so only at times, its call paths share the idle part in proportion.

use std::collections::{HashMap, HashSet};

use ktau_core::Kind;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{Cause, EventTable};
use ktau_core::model::profile::{CallTree, Function, Node, Thread};
use ktau_core::model::tree::FlatRow;
use ktau_core::model::waits::NO_ROUTINE;

/// The waits of one function in one routine.
#[derive(Clone, Copy, Debug, Default)]
struct Share {
    idle: Amount,
    all: Amount,
}

impl Share {
    fn of(self, blocked: Amount) -> Amount {
        let part = |figure: fn(Amount) -> u64| {
            let product = u128::from(figure(blocked)) * u128::from(figure(self.idle));
            product.checked_div(figure(self.all).into()).unwrap_or(0) as u64
        };
        let ns = part(|it| it.exclusive_ns);
        Amount { calls: part(|it| it.calls), time_ns: ns, exclusive_ns: ns }
    }
}

type ByRoutine = HashMap<String, Share>;

/// How much of each function's waits was idle, in a set of threads.
#[derive(Clone, Debug, Default)]
pub struct IdleShares {
    by_function: HashMap<String, ByRoutine>,
    outside_functions: ByRoutine,
    any_idle: bool,
}

impl IdleShares {
    pub fn add(&mut self, thread: &Thread) {
        let Some(waits) = thread.waits.as_ref().filter(|it| !it.rows.is_empty()) else { return };
        let names: HashSet<&str> =
            thread.shown_tree().functions[1..].iter().map(|it| it.name.as_str()).collect();
        for row in &waits.rows {
            let routines = match row.reason.stack.iter().find(|it| names.contains(it.as_str())) {
                Some(function) => self.by_function.entry(function.clone()).or_default(),
                None => &mut self.outside_functions,
            };
            let share = routines.entry(row.reason.routine.clone()).or_default();
            let amount = Amount { calls: row.calls, time_ns: 0, exclusive_ns: row.time_ns };
            share.all += amount;
            if row.reason.is_idle {
                share.idle += amount;
                self.any_idle = true;
            }
        }
    }

    /// `tree` is that of the same threads.
    pub fn in_tree(&self, tree: &CallTree, events: &EventTable) -> Idle {
        if !self.any_idle {
            return Idle::default();
        }
        // For each node so far, the waits of the innermost function on its path that has any.
        let mut innermost: Vec<&ByRoutine> = Vec::with_capacity(tree.nodes.len());
        let mut nodes = Vec::with_capacity(tree.nodes.len());
        for node in &tree.nodes {
            let name = &tree.functions[node.function as usize].name;
            let routines = match innermost.get(node.parent as usize) {
                Some(&of_caller) => self.by_function.get(name).unwrap_or(of_caller),
                None => &self.outside_functions,
            };
            innermost.push(routines);
            nodes.push(Node { own: self.idle_part(&node.own, routines, events), ..*node });
        }
        let tree = CallTree { functions: vec![Function::default(); tree.functions.len()], nodes };
        Idle { flat: tree.flat(), tree, nothing: Cost::default() }
    }

    fn idle_part(&self, cost: &Cost, routines: &ByRoutine, events: &EventTable) -> Cost {
        let mut idle = Cost::default();
        for &(id, amount) in cost.events() {
            let Some(event) = events.get(id).filter(|it| it.kind == Kind::Blocked) else {
                continue;
            };
            let routine = if let Cause::Routine(name) = &event.cause { name } else { NO_ROUTINE };
            // Waits that were folded have lost their function.
            let share = routines.get(routine).or_else(|| self.outside_functions.get(routine));
            idle.add_event(id, share.map(|share| share.of(amount)).unwrap_or_default());
        }
        idle
    }
}

/// The idle waits of a call tree, by the indices of its nodes and functions.
#[derive(Clone, Debug, Default)]
pub struct Idle {
    tree: CallTree,
    flat: Vec<FlatRow>,
    nothing: Cost,
}

impl Idle {
    pub fn is_empty(&self) -> bool {
        self.total(0).wall_ns() == 0
    }

    /// Without callees.
    pub fn of_node(&self, node: usize) -> &Cost {
        self.tree.nodes.get(node).map_or(&self.nothing, |node| &node.own)
    }

    /// Each node's idle time with its callees'. It lacks the nodes of a tree that has none.
    pub fn node_totals_ns(&self) -> Vec<u64> {
        self.tree.node_totals().iter().map(Cost::wall_ns).collect()
    }

    pub fn own(&self, function: usize) -> &Cost {
        self.flat.get(function).map_or(&self.nothing, |row| &row.own)
    }

    pub fn total(&self, function: usize) -> &Cost {
        self.flat.get(function).map_or(&self.nothing, |row| &row.total)
    }
}

/// All that might have been idle, for where the waits do not tell.
pub(crate) fn blocked_part(cost: &Cost, events: &EventTable) -> Cost {
    let mut blocked = Cost::default();
    for &(id, amount) in cost.events() {
        if events.get(id).is_some_and(|event| event.kind == Kind::Blocked) {
            blocked.add_event(id, amount);
        }
    }
    blocked
}
