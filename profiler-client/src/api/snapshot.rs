//! The call tree so far, as a value.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use ktau_core::model::cost;
use ktau_core::model::event::EventTable;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;
use ktau_core::model::tree::{CallTree, Function, FunctionKind, Step, TreeBuilder};
use ktau_core::text::printable;
use ktau_core::{GroupSet, units};

use super::cost::Cost;
use crate::runtime;
use crate::session::collection;

/// Deeper calls are printed with no more indent.
const INDENT_LIMIT: usize = 40;

/// The call tree of this thread, with open regions counted up to now. It is empty unless ktaud,
/// `PROFILEDIR` or [`collect`](crate::collect) has the process recording.
///
/// ```
/// ktau::collect();
/// for _ in 0..3 {
///     ktau::scope!("step");
/// }
/// let snapshot = ktau::snapshot();
/// assert_eq!(snapshot.find("step").map(|step| step.calls()), Some(3));
/// print!("{snapshot}");
/// ```
pub fn snapshot() -> Snapshot {
    take(false)
}

/// The call trees of all threads, merged. Under ktaud, the other threads are counted up to their
/// last start or stop.
///
/// ```
/// ktau::collect();
/// for _ in 0..2 {
///     std::thread::spawn(|| { ktau::scope!("work"); }).join().unwrap();
/// }
/// assert_eq!(ktau::snapshot_all().find("work").map(|work| work.threads()), Some(2));
/// ```
pub fn snapshot_all() -> Snapshot {
    take(true)
}

fn take(all_threads: bool) -> Snapshot {
    let taken = runtime::unrecorded(|recorder| {
        let only = (!all_threads).then(|| recorder.thread_entry());
        Snapshot::new(collection::profile(only), recorder.measured())
    });
    taken.unwrap_or_else(|| Snapshot::new(Profile::default(), GroupSet::NONE))
}

/// A call tree that can be walked and printed. See [`snapshot`].
#[derive(Clone, Debug)]
pub struct Snapshot {
    tree: CallTree,
    totals: Vec<cost::Cost>,
    children: Vec<Vec<usize>>,
    /// For each function, how many threads ran it and how many functions were first called earlier.
    threads: Vec<u32>,
    order: Vec<usize>,
    events: Arc<EventTable>,
    measured: GroupSet,
    missing_threads: u64,
    warnings: Vec<String>,
}

/// One call path of a [`Snapshot`].
///
/// ```
/// # ktau::collect();
/// # ktau::scope!("main");
/// for (depth, call) in ktau::snapshot().walk() {
///     println!("{:depth$}{} {}:{} {}", "", call.name(), call.file(), call.line(), call.total());
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Call<'a> {
    snapshot: &'a Snapshot,
    node: usize,
}

impl Snapshot {
    fn new(profile: Profile, measured: GroupSet) -> Self {
        let (mut merged, mut threads) = (TreeBuilder::default(), Vec::new());
        for thread in &profile.threads {
            let (functions, _) = merged.add_and_map(&thread.tree, 0);
            threads.resize(merged.tree().functions.len(), 0);
            for function in functions.into_iter().collect::<HashSet<_>>() {
                threads[function as usize] += 1;
            }
        }
        let tree = merged.finish();
        threads.resize(tree.functions.len(), 0);
        let mut children = vec![Vec::new(); tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            children[node.parent as usize].push(index);
        }
        let mut by_first_call: Vec<usize> = (0..tree.functions.len()).collect();
        by_first_call.sort_by_key(|&function| tree.functions[function].first_call_ns);
        let mut order = vec![0; by_first_call.len()];
        for (place, function) in by_first_call.into_iter().enumerate() {
            order[function] = place;
        }
        Self {
            totals: tree.node_totals(),
            tree,
            children,
            threads,
            order,
            events: Arc::new(profile.events),
            measured,
            missing_threads: profile.losses.get(Loss::ThreadsNotRecorded),
            warnings: profile.warnings,
        }
    }

    /// The threads themselves, outside all regions.
    pub fn root(&self) -> Call<'_> {
        Call { snapshot: self, node: 0 }
    }

    /// Every call path with its depth, callers first. The root has depth 0.
    pub fn walk(&self) -> impl Iterator<Item = (usize, Call<'_>)> {
        let mut open = 0;
        self.tree.walk().filter_map(move |step| match step {
            Step::Enter(node) => {
                open += 1;
                Some((open - 1, Call { snapshot: self, node }))
            }
            Step::Leave(_) => {
                open -= 1;
                None
            }
        })
    }

    /// The first call path that ends in a region of this name.
    pub fn find(&self, name: &str) -> Option<Call<'_>> {
        self.walk().map(|(_, call)| call).find(|call| call.name() == name)
    }

    /// How many threads are left out, because they could not record, or ended under ktaud before
    /// [`collect`](crate::collect) was called.
    pub fn missing_threads(&self) -> u64 {
        self.missing_threads
    }

    /// Misused regions and mistyped settings, each once.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl<'a> Call<'a> {
    fn index(self) -> usize {
        self.snapshot.tree.nodes[self.node].function as usize
    }

    fn function(self) -> &'a Function {
        &self.snapshot.tree.functions[self.index()]
    }

    fn cost(self, cost: &cost::Cost) -> Cost {
        let Snapshot { events, measured, .. } = self.snapshot;
        Cost { cost: cost.clone(), events: Arc::clone(events), measured: *measured }
    }

    /// The region's name.
    pub fn name(self) -> &'a str {
        &self.function().name
    }

    /// Its source file. Empty if unknown.
    pub fn file(self) -> &'a str {
        &self.function().file
    }

    /// Its line. 0 if unknown.
    pub fn line(self) -> u32 {
        self.function().line
    }

    /// Calls on this path, an open one included.
    pub fn calls(self) -> u64 {
        self.snapshot.tree.nodes[self.node].calls
    }

    /// Whether a call was running.
    pub fn is_open(self) -> bool {
        self.snapshot.tree.nodes[self.node].open
    }

    /// The cost of this path, with callees.
    pub fn total(self) -> Cost {
        self.cost(&self.snapshot.totals[self.node])
    }

    /// The cost of this path, without callees.
    pub fn own(self) -> Cost {
        self.cost(&self.snapshot.tree.nodes[self.node].own)
    }

    /// What it called, in the order of first calls.
    pub fn children(self) -> impl Iterator<Item = Call<'a>> {
        self.snapshot.children[self.node].iter().map(move |&node| Call { node, ..self })
    }

    /// The region's shortest and longest finished call, on any path.
    pub fn range_ns(self) -> Option<(u64, u64)> {
        self.function().durations.range_ns
    }

    /// 1 for the region that was entered first, 2 for the next, and so on.
    pub fn order(self) -> usize {
        self.snapshot.order[self.index()]
    }

    /// The longest time without any start or stop just before the region was entered. A long
    /// one shows where instrumentation is missing.
    pub fn longest_gap_ns(self) -> u64 {
        self.function().longest_gap_ns
    }

    /// How many threads ran the region.
    pub fn threads(self) -> u32 {
        self.snapshot.threads[self.index()]
    }

    /// The region's kind.
    pub fn kind(self) -> FunctionKind {
        self.function().kind
    }

    /// Every [label](crate::label) that a call of the region has had.
    pub fn labels(self) -> &'a [String] {
        &self.function().labels
    }

    /// How many calls of the region were [flagged](crate::flag_error).
    pub fn errors(self) -> u64 {
        self.function().errors
    }

    /// Whether later calls went uncounted, because the region is tiny and hot.
    pub fn is_throttled(self) -> bool {
        self.function().throttled
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Call({:?}, {} calls)", self.name(), self.calls())
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.threads[0] == 0 {
            return writeln!(out, "ktau is not recording: use ktaud, PROFILEDIR or collect()");
        }
        writeln!(out, "{:>11} {:>9}  region: total", "calls", "self")?;
        for (depth, call) in self.walk() {
            let (calls, own) = (units::count(call.calls()), units::duration(call.own().wall_ns()));
            let (indent, name) = (2 * depth.min(INDENT_LIMIT), printable(call.name()));
            write!(out, "{calls:>11} {own:>9}  {:indent$}{name}: {}", "", call.total())?;
            let marks = [(call.is_open() && depth > 0, "open"), (call.is_throttled(), "throttled")];
            let marks = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark));
            for mark in marks.chain(call.labels().iter().map(String::as_str)) {
                write!(out, " [{}]", printable(mark))?;
            }
            if call.errors() > 0 {
                write!(out, " [{}]", units::counted(call.errors(), "error"))?;
            }
            writeln!(out)?;
        }
        if self.missing_threads > 0 {
            writeln!(out, "left out: {}", units::counted(self.missing_threads, "thread"))?;
        }
        self.warnings
            .iter()
            .try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))
    }
}
