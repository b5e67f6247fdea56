//! A thread's call tree. Nodes hold their own cost alone; every total follows from the tree.
//!
//! Trees may be 100,000 deep, so nothing here recurses.

use std::collections::HashMap;

use crate::model::cost::Cost;
use crate::model::histogram::Histogram;

/// The most calls of a function that `--slowest` keeps.
pub const MOST_SLOWEST: u32 = 1000;

/// The name of every tree's root, which stands for the thread outside all functions.
pub const ROOT_NAME: &str = ".TAU application";
/// The name of the row that takes the calls for which there was no room.
pub const OVERFLOW_NAME: &str = "[overflow]";
/// Follows a function's name in the row of a child process that was forked during a call of it.
pub const IN_CHILD_SUFFIX: &str = " [in child]";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    #[default]
    Function,
    Marker,
    Wrapper,
    General,
}

/// What a function is to OpenMP. Reports show it as its kind, but programs match on
/// [`FunctionKind`], which therefore cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMp {
    Construct,
    /// At a barrier, for a lock, or for tasks.
    Wait,
}

/// How a function came to be known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// By its calls, which were counted.
    #[default]
    Calls,
    /// As a frame on a stack.
    Frame,
    /// Likewise, and inlined into its caller.
    InlinedFrame,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// Bare and demangled. See [`crate::text::from_bytes`] for names that are not UTF-8.
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    pub line: u32,
    /// The path of the executable or library that holds it. Empty if unknown.
    pub object: String,
    /// Kept apart from functions of the same name at other call sites.
    pub separate: bool,
    pub kind: FunctionKind,
    pub openmp: Option<OpenMp>,
    pub origin: Origin,
    pub labels: Vec<String>,
    /// Measured by uprobes, not by the linked client.
    pub probed: bool,
    /// Switched off part of the way, for being tiny and hot.
    pub throttled: bool,
    /// When that first happened, counted from the start of the run. `None` if that is unknown.
    pub throttled_at_ns: Option<u64>,
    /// Calls that were counted but not recorded, since it was throttled or excluded. Their cost
    /// lies in their callers.
    pub skipped_calls: u64,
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
    /// The longest time without any probe just before it was entered.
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

impl FlatRow {
    /// Whether `function` is known only by calls that were skipped, as an excluded one is.
    pub fn is_only_skipped(&self, function: &Function) -> bool {
        function.skipped_calls > 0 && *self == Self::default()
    }
}

impl Default for CallTree {
    fn default() -> Self {
        Self {
            functions: vec![Function { name: ROOT_NAME.to_owned(), ..Function::default() }],
            nodes: vec![Node { calls: 1, ..Node::default() }],
        }
    }
}

/// What makes two functions the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub name: String,
    /// The file and line of a function that is kept apart by them.
    pub site: Option<(String, u32)>,
    pub object: String,
    pub is_frame: bool,
}

impl Function {
    /// A function that was found on a stack.
    pub fn frame(name: impl Into<String>, object: impl Into<String>) -> Self {
        let (name, object) = (name.into(), object.into());
        Self { name, object, origin: Origin::Frame, ..Self::default() }
    }

    /// Whether it was found on stacks: it has no calls or durations, and its user time is sampled.
    pub fn is_frame(&self) -> bool {
        self.origin != Origin::Calls
    }

    pub fn known_line(&self) -> Option<u32> {
        Some(self.line).filter(|&line| line != 0)
    }

    /// `None` if it was throttled and nothing counted its later calls, as when a probe is removed.
    pub fn known_skipped_calls(&self) -> Option<u64> {
        Some(self.skipped_calls).filter(|&calls| calls > 0 || !self.throttled)
    }

    /// The object's name without its directory.
    pub fn object_name(&self) -> &str {
        self.object.rsplit('/').next().unwrap_or_default()
    }

    pub fn identity(&self) -> Identity {
        Identity {
            name: self.name.clone(),
            site: self.separate.then(|| (self.file.clone(), self.line)),
            object: self.object.clone(),
            is_frame: self.is_frame(),
        }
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
        self.throttled_at_ns = self.throttled_at_ns.into_iter().chain(other.throttled_at_ns).min();
        self.skipped_calls = self.skipped_calls.saturating_add(other.skipped_calls);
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

    /// Every cost that it holds.
    pub(super) fn costs(&self) -> impl Iterator<Item = &Cost> {
        let slow_calls = self.functions.iter().flat_map(|function| &function.slowest);
        let hidden = self.functions.iter().filter_map(|function| function.hidden_callees.as_ref());
        (self.nodes.iter().map(|node| &node.own))
            .chain(slow_calls.map(|call| &call.cost))
            .chain(hidden.map(|(_, cost)| cost))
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

    /// How many nodes each node's path has, without the root.
    pub fn depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            depths[index] = depths[node.parent as usize] + 1;
        }
        depths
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
    functions: HashMap<Identity, u32>,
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
        // The root counts the calls of excluded functions.
        let excluded = &mut self.tree.functions[0].skipped_calls;
        *excluded = excluded.saturating_add(other.functions[0].skipped_calls);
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

    /// For calls that a later part of the same thread tells the end of.
    pub(super) fn close_calls(&mut self) {
        self.tree.nodes.iter_mut().for_each(|node| node.open = false);
    }

    pub fn tree(&self) -> &CallTree {
        &self.tree
    }

    pub fn finish(self) -> CallTree {
        self.tree
    }
}
