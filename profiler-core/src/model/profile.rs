//! A profile in memory: what collectors write and reports read.

use std::collections::BTreeMap;

use crate::model::cost::{Calibration, Cost};
use crate::model::event::{EventId, EventTable};
use crate::model::io::{Failure, Transfer};
use crate::model::losses::Losses;
use crate::model::mpi::Mpi;
use crate::model::stacks::Stacks;
pub use crate::model::tree::{CallTree, Function, FunctionKind, Node, OpenMp, Origin, SlowCall};
use crate::model::waits::Waits;
use crate::{Group, GroupSet};

/// What one collector saw of a run: one ktaud, one `ktau run`, or a process profiling itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub run: Run,
    /// Every way of losing or repairing data that the collector knows, with zeros.
    pub losses: Losses,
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
    /// Without [`Group::Kernel`], only wall time is known.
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

impl Run {
    /// Whether samples are taken in the kernel too, since system calls are not measured.
    pub fn samples_kernel(&self) -> bool {
        !self.measured.contains(Group::Syscall)
    }
}

/// Where a thread belongs in the order of a run: its process's serial number, then its own.
pub type Place = (u64, u64);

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
    /// Observation began or ended while it was in the kernel, so that kernel span is cut short.
    pub partial: bool,
    /// Time in ktau's own slow paths, which is part of no cost.
    pub ktau_ns: u64,
    /// The losses and repairs of this thread, without zeros. [`Profile::losses`]
    /// includes them.
    pub losses: Losses,
    pub metadata: BTreeMap<String, String>,
    pub user_events: Vec<UserEvent>,
    /// Time and calls under each implementation label, such as `avx2`.
    pub labels: Vec<LabelTotal>,
    pub allocation_sites: Vec<AllocationSite>,
    /// `None` unless the MPI wrappers have counted something in it.
    pub mpi: Option<Mpi>,
    /// The functions that were counted call by call.
    pub tree: CallTree,
    /// From the first to the last instant at which it was observed, by the kernel's clock. This
    /// and `cpu_ns` are not derived from its costs, so they can be held against them.
    pub lifetime_ns: Option<u64>,
    /// Its time on a CPU meanwhile, as the scheduler accounted it.
    pub cpu_ns: Option<u64>,
    /// That of its process, after the last exec.
    pub command_line: Option<Vec<String>>,
    pub stacks: Option<Stacks>,
    /// The most resident memory that its process has had since its last exec.
    pub peak_rss_bytes: Option<u64>,
    /// These three are `None` where they were not measured.
    pub waits: Option<Waits>,
    pub errors: Option<Vec<Failure>>,
    pub io: Option<Vec<Transfer>>,
    /// The path of its cgroup in the version 2 hierarchy, when it was last seen.
    pub cgroup: Option<String>,
    /// In a history, this tells which threads of different intervals are the same one.
    pub place: Option<Place>,
}

impl Thread {
    /// The program that its process runs. The first thread of a process knows that best.
    ///
    /// The kernel's name for the thread knows a script from its interpreter, but is cut short and
    /// can be changed. The command line is whole, but a server may have put a title in its place.
    pub fn program(&self) -> &str {
        let words = self.command_line.iter().flatten().take(3);
        let mut files = words.filter_map(|word| word.split([' ', ':']).next()?.rsplit('/').next());
        let first = files.clone().next().filter(|file| !file.is_empty());
        let named = files.find(|file| !self.name.is_empty() && file.starts_with(&self.name));
        named.or(first).unwrap_or(&self.name)
    }

    /// Every cost that it holds.
    pub fn costs(&self) -> impl Iterator<Item = &Cost> {
        let trees = std::iter::once(&self.tree).chain(self.stacks.as_ref().map(|it| &it.tree));
        let sites = self.mpi.iter().flat_map(|mpi| &mpi.collectives);
        (trees.flat_map(CallTree::costs))
            .chain(self.labels.iter().map(|label| &label.total))
            .chain(sites.map(|site| &site.before))
    }

    /// Its stacks, if it has no functions: reports then show the stacks in their place.
    pub fn shown_stacks(&self) -> Option<&Stacks> {
        self.stacks.as_ref().filter(|_| self.tree.nodes.len() <= 1)
    }

    /// Its process's rank and the number of ranks, as MPI itself gave them to this thread.
    pub fn mpi_world(&self) -> Option<(u32, u32)> {
        self.mpi.as_ref()?.world
    }

    /// The tree that reports show.
    pub fn shown_tree(&self) -> &CallTree {
        self.shown_stacks().map_or(&self.tree, |stacks| &stacks.tree)
    }

    /// Moves all of its costs to another event table: `ids[old]` is the new id. Events that have
    /// none are left out.
    pub fn renumber(&mut self, ids: &[EventId]) {
        let stacks = self.stacks.iter_mut().flat_map(|stacks| &mut stacks.tree.nodes);
        for node in self.tree.nodes.iter_mut().chain(stacks) {
            node.own.renumber(ids);
        }
        for site in self.mpi.iter_mut().flat_map(|mpi| &mut mpi.collectives) {
            site.before.renumber(ids);
        }
        for label in &mut self.labels {
            label.total.renumber(ids);
        }
        for function in &mut self.tree.functions {
            for call in &mut function.slowest {
                call.cost.renumber(ids);
            }
            if let Some((_, cost)) = &mut function.hidden_callees {
                cost.renumber(ids);
            }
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
