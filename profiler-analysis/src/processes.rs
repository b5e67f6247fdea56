//! The processes of a run: who started whom, and their sums by program.

use std::cmp::Reverse;
use std::collections::HashMap;

use ktau_core::model::cost::Cost;
use ktau_core::model::event::{Cause, Event, EventId, EventTable};
use ktau_core::model::profile::{Role, Thread};
use ktau_core::text::printable;

use crate::load;
use crate::names::{program_name, quoted_words};

#[derive(Clone, Debug)]
pub struct Process {
    /// The N and C of its files.
    pub id: (u32, u32),
    pub pid: u32,
    /// An index into [`Processes::all`].
    pub parent: Option<usize>,
    /// These two are safe on a terminal.
    pub program: String,
    pub command: String,
    pub threads: u64,
    /// The wall time of its longest thread.
    pub elapsed_ns: u64,
    pub on_cpu_ns: u64,
    pub user_ns: u64,
    /// Whether it has functions whose calls were counted.
    pub has_functions: bool,
    host: String,
    parent_pid: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub name: String,
    pub processes: u64,
    pub threads: u64,
    pub total: Cost,
}

#[derive(Clone, Debug, Default)]
pub struct Processes {
    /// See [`ProcessesBuilder::by_cgroup`].
    pub by_cgroup: bool,
    /// In the order of their numbers.
    pub all: Vec<Process>,
    /// The one with the most time on a CPU first.
    pub programs: Vec<Program>,
}

#[derive(Default)]
pub struct ProcessesBuilder {
    /// The cgroup of each process stands in for its program.
    pub by_cgroup: bool,
    processes: HashMap<(u32, u32), Process>,
    programs: HashMap<String, Program>,
    /// For each event, the first one that differs from it in its cause alone. In a build, every
    /// process is some other's culprit, and a sum that kept them apart would be as long as the build.
    without_cause: Vec<EventId>,
    first_events: HashMap<Event, EventId>,
}

impl ProcessesBuilder {
    /// All threads must use `events`, which may grow from call to call. A process's first thread
    /// must come before its others.
    pub fn add(&mut self, events: &EventTable, thread: &Thread) {
        for (id, event) in (0..).zip(events.events()).skip(self.without_cause.len()) {
            let plain = Event { cause: Cause::Unnamed, ..event.clone() };
            self.without_cause.push(*self.first_events.entry(plain).or_insert(id));
        }
        let mut total = thread.tree.total();
        total.renumber(&self.without_cause);
        let threads = if let Role::Overflow(threads) = thread.role { threads } else { 1 };

        let id = (thread.node, thread.context);
        let process = self.processes.entry(id).or_insert_with(|| {
            let mut process = Process::begun_by(thread);
            if self.by_cgroup {
                process.program = printable(thread.cgroup.as_deref().unwrap_or("(cgroup unknown)"));
            }
            process
        });
        let program = self.programs.entry(process.program.clone()).or_default();
        program.processes += u64::from(process.threads == 0);
        program.threads = program.threads.saturating_add(threads);
        program.total += &total;
        process.threads = process.threads.saturating_add(threads);
        process.elapsed_ns = process.elapsed_ns.max(total.wall_ns());
        process.on_cpu_ns = process.on_cpu_ns.saturating_add(total.on_cpu_ns(events));
        process.user_ns = process.user_ns.saturating_add(total.user_ns);
        process.has_functions |= thread.tree.nodes.len() > 1;
    }

    pub fn finish(self, events: &EventTable) -> Processes {
        let mut all: Vec<Process> = self.processes.into_values().collect();
        all.sort_by_key(|process| process.id);
        link_parents(&mut all);
        let programs = self.programs.into_iter().map(|(name, program)| Program { name, ..program });
        let mut programs: Vec<Program> = programs.collect();
        programs.sort_by_cached_key(|it| (Reverse(it.total.on_cpu_ns(events)), it.name.clone()));
        Processes { by_cgroup: self.by_cgroup, all, programs }
    }
}

impl Process {
    fn begun_by(thread: &Thread) -> Self {
        let program = printable(program_name(thread));
        let mut words = thread.command_line.clone().unwrap_or_default();
        // A compiler's directory would push its name and its input off the line.
        if let Some(path) = words.first_mut().filter(|first| !first.contains(' ')) {
            path.drain(..path.rfind('/').map_or(0, |slash| slash + 1));
        }
        Self {
            id: (thread.node, thread.context),
            pid: thread.pid,
            parent: None,
            command: if words.is_empty() { program.clone() } else { quoted_words(&words) },
            program,
            threads: 0,
            elapsed_ns: 0,
            on_cpu_ns: 0,
            user_ns: 0,
            has_functions: false,
            host: load::host(thread).to_owned(),
            parent_pid: thread.parent_pid,
        }
    }
}

/// Processes are numbered as they begin, and pids are reused: a parent is the latest one before its
/// child that has the pid. Only MPI ranks, and processes that ran before the attach, can come
/// before their parents.
fn link_parents(processes: &mut [Process]) {
    let mut latest: HashMap<(String, u32), usize> = HashMap::new();
    for (index, process) in processes.iter_mut().enumerate() {
        process.parent = latest.get(&(process.host.clone(), process.parent_pid)).copied();
        if process.pid != 0 {
            latest.insert((process.host.clone(), process.pid), index);
        }
    }
    for index in 0..processes.len() {
        let process = &processes[index];
        if process.parent.is_none() {
            let later = latest.get(&(process.host.clone(), process.parent_pid)).copied();
            let mut ancestors = std::iter::successors(later, |&other| processes[other].parent);
            if !ancestors.any(|ancestor| ancestor == index) {
                processes[index].parent = later;
            }
        }
    }
}

impl Processes {
    /// What it sums by.
    pub fn noun(&self) -> &'static str {
        if self.by_cgroup { "cgroup" } else { "program" }
    }

    /// Each process's children.
    pub fn children(&self) -> Vec<Vec<usize>> {
        let mut children = vec![Vec::new(); self.all.len()];
        for (index, process) in self.all.iter().enumerate() {
            if let Some(parent) = process.parent {
                children[parent].push(index);
            }
        }
        children
    }

    pub fn roots(&self) -> Vec<usize> {
        (0..self.all.len()).filter(|&index| self.all[index].parent.is_none()).collect()
    }
}

/// These processes and all their descendants, each after its parent.
pub fn with_descendants(mut processes: Vec<usize>, children: &[Vec<usize>]) -> Vec<usize> {
    let mut next = 0;
    while let Some(&process) = processes.get(next) {
        processes.extend(&children[process]);
        next += 1;
    }
    processes
}
