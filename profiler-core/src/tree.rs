//! A thread's call tree. Nodes hold their own cost alone; every total follows from the tree.
//!
//! Trees may be 100,000 deep, so nothing here recurses.

use std::collections::HashMap;

use crate::cost::Cost;
use crate::histogram::Histogram;

/// The most calls of a function that `--slowest` keeps.
pub const MOST_SLOWEST: u32 = 1000;

/// The name of every tree's root, which stands for the thread outside all functions.
pub const ROOT_NAME: &str = ".TAU application";
/// The name of the row that takes the calls for which there was no room.
pub const OVERFLOW_NAME: &str = "[overflow]";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    #[default]
    Function,
    Marker,
    Wrapper,
    General,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Bare and demangled. See [`crate::text::from_bytes`] for names that are not UTF-8.
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    pub line: u32,
    /// Kept apart from functions of the same name at other call sites.
    pub separate: bool,
    pub kind: FunctionKind,
    pub labels: Vec<String>,
    /// Measured by uprobes, not by the linked client.
    pub probed: bool,
    /// Switched off part of the way, for being tiny and hot.
    pub throttled: bool,
    /// Calls that were flagged as failed.
    pub errors: u64,
    /// Calls left without a stop (by an exception, a longjmp or a crossed pair), whose end is
    /// therefore not exact.
    pub unwound: u64,
    /// For an async function: its polls, and the time between them.
    pub polls: u64,
    pub suspended_ns: u64,
    /// When it was first entered, counted from the start of the run.
    pub first_call_ns: u64,
    /// The longest stretch without any probe just before it was entered.
    pub longest_gap_ns: u64,
    pub durations: Histogram,
    /// Slowest first.
    pub slowest: Vec<SlowCall>,
    /// Calls and cost of callees that the tree does not show below it. Only a flat profile by TAU
    /// has these: its functions all hang from the root.
    pub hidden_callees: Option<(u64, Cost)>,
}

/// One call, with all that it cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlowCall {
    pub started_unix_ns: u64,
    /// The node of its call path.
    pub node: u32,
    pub cost: Cost,
}

/// One call path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// An earlier node. The root is its own parent.
    pub parent: u32,
    pub function: u32,
    pub calls: u64,
    /// A call was still running at the end. It is counted.
    pub open: bool,
    /// Without callees.
    pub own: Cost,
}

/// Node 0 is the root and function 0 its function. Parents come before their children, and no
/// two children of a node have the same function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallTree {
    pub functions: Vec<Function>,
    pub nodes: Vec<Node>,
}

/// A function over all of its call paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlatRow {
    pub calls: u64,
    /// Calls that it made to other functions.
    pub subcalls: u64,
    pub open: bool,
    /// With callees; recursion is counted once.
    pub total: Cost,
    pub own: Cost,
}

/// A step of a depth-first walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Enter(usize),
    Leave(usize),
}

impl Default for CallTree {
    fn default() -> Self {
        Self {
            functions: vec![Function { name: ROOT_NAME.to_owned(), ..Function::default() }],
            nodes: vec![Node { calls: 1, ..Node::default() }],
        }
    }
}

impl Function {
    /// What makes two functions the same one.
    pub fn identity(&self) -> (String, Option<(String, u32)>) {
        (self.name.clone(), self.separate.then(|| (self.file.clone(), self.line)))
    }

    /// Adds the figures of `other`, except for its slowest calls, which point into its own tree.
    pub fn merge_figures(&mut self, other: &Self) {
        if self.file.is_empty() {
            (self.file, self.line) = (other.file.clone(), other.line);
        }
        for label in &other.labels {
            if !self.labels.contains(label) {
                self.labels.push(label.clone());
            }
        }
        self.probed |= other.probed;
        self.throttled |= other.throttled;
        self.errors = self.errors.saturating_add(other.errors);
        self.unwound = self.unwound.saturating_add(other.unwound);
        self.polls = self.polls.saturating_add(other.polls);
        self.suspended_ns = self.suspended_ns.saturating_add(other.suspended_ns);
        self.first_call_ns = self.first_call_ns.min(other.first_call_ns);
        self.longest_gap_ns = self.longest_gap_ns.max(other.longest_gap_ns);
        self.durations.merge(&other.durations);
        if let Some((calls, cost)) = &other.hidden_callees {
            let sum = self.hidden_callees.get_or_insert_default();
            sum.0 = sum.0.saturating_add(*calls);
            sum.1 += cost;
        }
    }
}

impl CallTree {
    /// The whole thread.
    pub fn total(&self) -> Cost {
        self.nodes.iter().fold(Cost::default(), |mut sum, node| {
            sum += &node.own;
            sum
        })
    }

    /// Each node's cost with its callees.
    pub fn node_totals(&self) -> Vec<Cost> {
        let mut totals: Vec<Cost> = self.nodes.iter().map(|node| node.own.clone()).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let (earlier, rest) = totals.split_at_mut(index);
            earlier[node.parent as usize] += &rest[0];
        }
        totals
    }

    /// Every node, depth first, children in the order of their first call.
    pub fn walk(&self) -> impl Iterator<Item = Step> {
        let mut first_child = vec![0; self.nodes.len()];
        let mut next_sibling = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            next_sibling[index] = std::mem::replace(&mut first_child[node.parent as usize], index);
        }
        std::iter::successors(Some(Step::Enter(0)), move |&step| match step {
            Step::Enter(node) if first_child[node] != 0 => Some(Step::Enter(first_child[node])),
            Step::Enter(node) => Some(Step::Leave(node)),
            Step::Leave(0) => None,
            Step::Leave(node) if next_sibling[node] != 0 => Some(Step::Enter(next_sibling[node])),
            Step::Leave(node) => Some(Step::Leave(self.nodes[node].parent as usize)),
        })
    }

    /// The nodes from `node` up to the root, which is left out.
    pub fn path_up(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent as usize))
            .take_while(|&node| node != 0)
    }

    /// A row for each of [`CallTree::functions`].
    pub fn flat(&self) -> Vec<FlatRow> {
        let mut rows = vec![FlatRow::default(); self.functions.len()];
        let mut activations = vec![0_u32; self.functions.len()];
        // The cost so far of each node on the path.
        let mut path: Vec<Cost> = Vec::new();
        for step in self.walk() {
            match step {
                Step::Enter(index) => {
                    let node = &self.nodes[index];
                    let row = &mut rows[node.function as usize];
                    row.calls = row.calls.saturating_add(node.calls);
                    row.open |= node.open;
                    row.own += &node.own;
                    if index != 0 {
                        let caller = &mut rows[self.nodes[node.parent as usize].function as usize];
                        caller.subcalls = caller.subcalls.saturating_add(node.calls);
                    }
                    activations[node.function as usize] += 1;
                    path.push(node.own.clone());
                }
                Step::Leave(index) => {
                    let function = self.nodes[index].function as usize;
                    let total = path.pop().unwrap_or_default();
                    activations[function] -= 1;
                    if activations[function] == 0 {
                        rows[function].total += &total;
                    }
                    if let Some(caller) = path.last_mut() {
                        *caller += &total;
                    }
                }
            }
        }
        for (row, function) in rows.iter_mut().zip(&self.functions) {
            if let Some((calls, cost)) = &function.hidden_callees {
                row.subcalls = row.subcalls.saturating_add(*calls);
                row.total += cost;
            }
        }
        rows
    }
}

/// Builds a [`CallTree`], joining functions of one identity and equal call paths.
#[derive(Clone, Debug, Default)]
pub struct TreeBuilder {
    tree: CallTree,
    functions: HashMap<(String, Option<(String, u32)>), u32>,
    children: HashMap<(u32, u32), u32>,
}

impl TreeBuilder {
    /// Adds a function's figures, without its slowest calls, and returns its index.
    pub fn function(&mut self, function: &Function) -> u32 {
        let functions = &mut self.tree.functions;
        let next = functions.len() as u32;
        let index = *self.functions.entry(function.identity()).or_insert(next);
        match functions.get_mut(index as usize) {
            Some(known) => known.merge_figures(function),
            None => functions.push(Function { slowest: Vec::new(), ..function.clone() }),
        }
        index
    }

    /// The node for `function` called from `parent`.
    pub fn child(&mut self, parent: u32, function: u32) -> u32 {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.tree.nodes.push(Node { parent, function, ..Node::default() });
            (self.tree.nodes.len() - 1) as u32
        })
    }

    pub fn node_mut(&mut self, node: u32) -> &mut Node {
        &mut self.tree.nodes[node as usize]
    }

    /// Adds all of `other`, which must use the same event table, and keeps at most `slowest` calls
    /// of each function. The root stays at one call.
    pub fn add(&mut self, other: &CallTree, slowest: usize) {
        self.add_and_map(other, slowest);
    }

    /// Like [`TreeBuilder::add`], and returns the new index of each function and of each node.
    pub fn add_and_map(&mut self, other: &CallTree, slowest: usize) -> (Vec<u32>, Vec<u32>) {
        let mut functions = vec![0];
        functions.extend(other.functions.iter().skip(1).map(|function| self.function(function)));
        let mut nodes: Vec<u32> = Vec::with_capacity(other.nodes.len());
        for node in &other.nodes {
            let index = match nodes.get(node.parent as usize) {
                Some(&parent) => self.child(parent, functions[node.function as usize]),
                None => 0,
            };
            let merged = self.node_mut(index);
            merged.calls = if index == 0 { 1 } else { merged.calls.saturating_add(node.calls) };
            merged.open |= node.open;
            merged.own += &node.own;
            nodes.push(index);
        }
        for (function, &index) in other.functions.iter().zip(&functions) {
            let kept = &mut self.tree.functions[index as usize].slowest;
            let moved =
                |call: &SlowCall| SlowCall { node: nodes[call.node as usize], ..call.clone() };
            kept.extend(function.slowest.iter().map(moved));
            kept.sort_by_cached_key(|call| std::cmp::Reverse(call.cost.wall_ns()));
            kept.truncate(slowest);
        }
        (functions, nodes)
    }

    pub fn tree(&self) -> &CallTree {
        &self.tree
    }

    pub fn finish(self) -> CallTree {
        self.tree
    }
}
