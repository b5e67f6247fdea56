//! A profile in memory: what collectors write and reports read.

use std::collections::BTreeMap;

use crate::GroupSet;
use crate::cost::{Calibration, Cost};
use crate::event::{EventId, EventTable};
pub use crate::tree::{CallTree, Function, FunctionKind, Node, SlowCall};

/// What one collector saw of a run: one ktaud, one `ktau run`, or a process profiling itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub run: Run,
    /// Every way of losing or repairing data that the collector knows, with zeros.
    pub losses: BTreeMap<String, u64>,
    /// Sentences for the reader, each once: a stray stop, a refused probe, a dormant process.
    pub warnings: Vec<String>,
    pub events: EventTable,
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// The same for all collectors of one job.
    pub id: String,
    pub host: String,
    pub kernel_release: String,
    pub command: Vec<String>,
    pub started_unix_ns: u64,
    pub duration_ns: u64,
    /// False in a snapshot of a run that was still going.
    pub finished: bool,
    /// Without [`Group::Kernel`](crate::Group::Kernel), only wall time is known.
    pub measured: GroupSet,
    /// `None` where nothing was calibrated, and the estimates are unknown.
    pub calibration: Option<Calibration>,
    /// The names of the counters that were measured, so that one with no events is a true zero.
    pub counters: Vec<String>,
    /// How many of each function's slowest calls were kept.
    pub slowest: u32,
    /// Time that the hypervisor took from all CPUs during the run.
    pub steal_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    /// The N, C and T of `profile.N.C.T`.
    pub node: u32,
    pub context: u32,
    pub thread: u32,
    /// The MPI rank of its process.
    pub rank: Option<u32>,
    /// In the collector's PID namespace.
    pub pid: u32,
    pub tid: u32,
    /// The pid and tid in the thread's own PID namespace, where that is another.
    pub inner_ids: Option<(u32, u32)>,
    pub parent_pid: u32,
    pub name: String,
    /// The CPUs that it could run on, such as `0-3,8`. Empty if unknown.
    pub affinity: String,
    pub role: Role,
    /// Observation began or ended while it was in the kernel, so that stay is cut short.
    pub partial: bool,
    /// Time in ktau's own slow paths, which is part of no cost.
    pub ktau_ns: u64,
    /// The losses and repairs that befell this thread, without zeros. [`Profile::losses`]
    /// includes them.
    pub losses: BTreeMap<String, u64>,
    pub metadata: BTreeMap<String, String>,
    pub user_events: Vec<UserEvent>,
    /// Time and calls under each implementation label, such as `avx2`.
    pub labels: Vec<LabelTotal>,
    pub allocation_sites: Vec<AllocationSite>,
    pub tree: CallTree,
}

impl Thread {
    /// Moves all of its costs to another event table: `ids[old]` is the new id. Events that have
    /// none are left out.
    pub fn renumber(&mut self, ids: &[EventId]) {
        self.tree.nodes.iter_mut().for_each(|node| node.own.renumber(ids));
        self.labels.iter_mut().for_each(|label| label.total.renumber(ids));
        for function in &mut self.tree.functions {
            function.slowest.iter_mut().for_each(|call| call.cost.renumber(ids));
            function.hidden_callees.iter_mut().for_each(|(_, cost)| cost.renumber(ids));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Program,
    /// A kernel thread or an io_uring worker. It has no user time, and its work is not charged
    /// to the function that asked for it.
    KernelWorker,
    /// The sum of this many threads, past the limit of those kept apart.
    Overflow(u64),
}

/// TAU's user event: statistics of the values that a program reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserEvent {
    pub name: String,
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl UserEvent {
    /// An event with one sample.
    pub fn of_value(name: String, value: f64) -> Self {
        Self { name, count: 1, min: value, max: value, sum: value, sum_of_squares: value * value }
    }

    /// Adds the samples of `other`.
    pub fn merge(&mut self, other: &Self) {
        (self.min, self.max) = match (self.count, other.count) {
            (_, 0) => return,
            (0, _) => (other.min, other.max),
            _ => (self.min.min(other.min), self.max.max(other.max)),
        };
        self.count = self.count.saturating_add(other.count);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The standard deviation of the samples themselves, as TAU has it.
    pub fn deviation(&self) -> f64 {
        (self.sum_of_squares / self.count as f64 - self.mean().powi(2)).max(0.0).sqrt()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelTotal {
    pub name: String,
    pub calls: u64,
    /// Each instant once, however labelled regions nest.
    pub total: Cost,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocationSite {
    pub file: String,
    pub line: u32,
    pub count: u64,
    pub bytes: u64,
}
