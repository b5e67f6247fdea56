//! Places a plan's probes, and then follows new code and throttling on a thread of its own.
//!
//! Nothing can hold a process at a fork, an exec or a `dlopen` without its noticing. Each time that
//! code may have run before its probes were there, a loss is counted.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{RecvTimeoutError, Sender};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use ktau_core::model::losses::Loss;
use ktau_symbols::MappedFile;

use super::links::{Links, Reach};
use super::plan::{FileIndex, Plan};
use super::process::{living_thread, start_time};
use super::removal::Placed;
use crate::bpf::uprobe::ProbeProgram;
use crate::model::Entry;
use crate::model::catalog::{ProcessEvent, Request};

const USE_SYSTEM_WIDE: &str =
    "`--probe-system-wide` misses none, but also reaches the processes that are not profiled";

/// A prober at work on its own thread.
pub struct Probing {
    requests: Sender<Request>,
    thread: JoinHandle<Links>,
}

impl Probing {
    /// Places the probes for the followed `pids`, or for a `launched` child that has yet to execute
    /// its command, and then goes on watching for new code.
    pub fn start(
        plan: Plan,
        program: ProbeProgram,
        aggregator: Sender<Entry>,
        pids: &[u32],
        launched: bool,
    ) -> Result<Self> {
        let requests = plan.catalog.requests.clone();
        let mut prober = Prober {
            plan,
            links: Links::new(program),
            aggregator,
            targets: HashMap::new(),
            unseen: HashSet::new(),
            warned: HashSet::new(),
        };
        for &pid in pids {
            prober.place_first(pid, launched)?;
        }
        prober.pass_on_warnings();
        let thread = std::thread::Builder::new().name("ktaud-prober".to_owned());
        Ok(Self { requests, thread: thread.spawn(move || prober.work())? })
    }

    pub fn watcher(&self) -> impl Fn(u32, ProcessEvent) + use<> {
        let requests = self.requests.clone();
        move |pid, event| _ = requests.send(Request::Process(pid, event))
    }

    /// Waits for the prober's last warnings, and leaves the probes where they are.
    pub fn stop(self) -> Placed {
        let _ = self.requests.send(Request::Stop);
        self.thread.join().map_or(Placed(Vec::new()), Links::into_placed)
    }
}

/// A process that has links of its own.
#[derive(Clone, Copy)]
struct Target {
    start_time: Option<u64>,
    /// The thread that they are bound to.
    thread: u32,
    /// That thread has ended and others go on. A batch cannot be bound to any of those.
    is_orphaned: bool,
}

impl Target {
    fn reach(self) -> Reach {
        Reach::ProcessOf { thread: self.thread }
    }
}

/// What has happened to a process since the prober last looked at it.
#[derive(Default)]
struct Changes {
    /// The files that were probed in its parent when it was forked.
    inherited: Vec<FileIndex>,
    execs: u32,
    has_mapped_code: bool,
    has_new_code: bool,
    ended_threads: Vec<u32>,
}

struct Prober {
    plan: Plan,
    links: Links,
    aggregator: Sender<Entry>,
    targets: HashMap<u32, Target>,
    /// The processes that have been counted for running code that the prober never saw.
    unseen: HashSet<u32>,
    warned: HashSet<String>,
}

impl Prober {
    fn place_first(&mut self, pid: u32, launched: bool) -> Result<()> {
        let Some(thread) = living_thread(pid) else { return Ok(()) };
        let files = match launched {
            true => (0..self.plan.files.len()).collect(),
            false => self.look_at(thread).unwrap_or_default(),
        };
        for file in files {
            match self.cover(pid, thread, file) {
                Err(error) if living_thread(pid).is_some() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn work(mut self) -> Links {
        let mut stops = false;
        while !stops {
            let first = match self.plan.requests.recv_timeout(self.links.retired.delay()) {
                Ok(request) => request,
                Err(RecvTimeoutError::Disconnected) => Request::Stop,
                Err(RecvTimeoutError::Timeout) => {
                    self.links.retired.remove_some();
                    continue;
                }
            };
            let (mut changes, mut order, mut throttles) = (HashMap::new(), Vec::new(), false);
            for request in std::iter::once(first).chain(self.plan.requests.try_iter()) {
                match request {
                    Request::Process(pid, event) => {
                        order.extend((!changes.contains_key(&pid)).then_some(pid));
                        self.note(&mut changes, pid, event);
                    }
                    Request::Throttle => throttles = true,
                    Request::Stop => stops = true,
                }
            }
            for pid in order {
                self.update(pid, &changes[&pid], stops);
            }
            if throttles && !stops {
                self.report_orphans();
                self.links.remove_throttled(&self.plan);
            }
            if self.links.retired.is_full() && !stops {
                self.links.retired.remove_some();
            }
            self.pass_on_warnings();
        }
        self.plan.warnings.extend(self.plan.specs.unmet());
        self.pass_on_warnings();
        self.links
    }

    fn note(&self, all: &mut HashMap<u32, Changes>, pid: u32, event: ProcessEvent) {
        let mut inherited = Vec::new();
        if let ProcessEvent::Started { parent: Some(parent) } = event {
            let placed = self.targets.get(&parent).map(|it| self.links.files(it.reach()));
            inherited.extend(placed.into_iter().flatten());
            inherited.extend(all.get(&parent).into_iter().flat_map(|parent| &parent.inherited));
        }
        let changes = all.entry(pid).or_default();
        changes.inherited.extend(inherited);
        changes.has_new_code |= !matches!(event, ProcessEvent::ThreadEnded { .. });
        match event {
            ProcessEvent::Started { .. } => {}
            ProcessEvent::Executed => changes.execs += 1,
            ProcessEvent::MappedCode => changes.has_mapped_code = true,
            ProcessEvent::ThreadEnded { tid } => changes.ended_threads.push(tid),
        }
    }

    /// With `stops`, it only counts what is missing.
    fn update(&mut self, pid: u32, changes: &Changes, stops: bool) {
        let target = self.targets.get(&pid).copied();
        let has_lost_thread = target.is_some_and(|target| {
            target.is_orphaned || changes.ended_threads.contains(&target.thread)
        });
        if changes.has_new_code || has_lost_thread {
            let thread = living_thread(pid);
            if let Some(target) = target {
                self.check_binding(pid, target, thread, has_lost_thread);
            }
            let files = thread.and_then(|thread| self.look_at(thread));
            if target.is_none() && self.may_have_run_unseen(changes, files.as_deref()) {
                self.report_unseen(pid);
            }
            if let Some((thread, files)) = thread.zip(files) {
                for file in files {
                    self.place_late(pid, thread, file, stops);
                }
            }
        }
        if changes.ended_threads.contains(&pid) {
            self.unseen.remove(&pid);
        }
    }

    /// Retires the links that no longer lead to the process's memory.
    fn check_binding(&mut self, pid: u32, target: Target, living: Option<u32>, has_ended: bool) {
        let is_same = living.is_some() && start_time(pid) == target.start_time;
        if is_same && !has_ended {
            return;
        }
        // A batch goes on serving the breakpoints that are there. After an exec by another thread
        // than the first, that thread has the pid, and the new program has none.
        if is_same && self.links.program.has_batches() && living != Some(pid) {
            self.targets.insert(pid, Target { is_orphaned: true, ..target });
        } else if is_same || has_ended || living.is_some() {
            self.targets.remove(&pid);
            self.links.retire(target.reach());
        }
        if self.links.retired.len() > 0 {
            self.report_orphans();
        }
    }

    /// The files with probes in a thread's process, or `None` if it has ended.
    fn look_at(&mut self, thread: u32) -> Option<Vec<FileIndex>> {
        let files = self.plan.files_of(thread)?;
        for (index, mapped) in &files {
            self.check_mapping(*index, mapped);
        }
        Some(files.into_iter().map(|(index, _)| index).collect())
    }

    /// The kernel puts breakpoints only into mappings of the file.
    fn check_mapping(&mut self, index: FileIndex, mapped: &MappedFile) {
        let is_mapped = |offset| mapped.mappings.iter().any(|it| it.address_of(offset).is_some());
        if !self.plan.files[index].locations.iter().all(|location| is_mapped(location.offset)) {
            self.plan.warnings.push(format!(
                "a process has moved code of {} to other memory, as for huge pages. Probes do not \
                 reach it there, so its calls are not counted: switch that off, or mark the \
                 functions in the source",
                mapped.path.display()
            ));
        }
    }

    /// Whether a process without links may have run a probed file that it no longer has.
    fn may_have_run_unseen(&self, changes: &Changes, files: Option<&[FileIndex]>) -> bool {
        let bound = || self.plan.files.iter().filter(|file| !file.is_system_wide);
        let unseen_programs = changes.execs.saturating_sub(files.is_some().into());
        !changes.inherited.is_empty() && files.is_none_or(<[_]>::is_empty)
            || unseen_programs > 0 && bound().next().is_some()
            || changes.has_mapped_code && files.is_none() && bound().any(|file| !file.is_program)
    }

    fn report_unseen(&mut self, pid: u32) {
        if self.unseen.insert(pid) {
            self.report_late(format!(
                "a new process ended, or went on to another program, before ktaud could give it \
                 probes. Its calls, if it made any, are missing. {USE_SYSTEM_WIDE}"
            ));
        }
    }

    /// Whenever a link goes, the kernel clears its breakpoints out of the processes that it cannot
    /// tell to need them.
    fn report_orphans(&mut self) {
        for (&pid, target) in &self.targets {
            if target.is_orphaned && self.unseen.insert(pid) {
                let _ = self.aggregator.send(Entry::Losses(Loss::ProbesPlacedLate, 1));
                self.plan.warnings.push(format!(
                    "the first thread of process {pid} has ended, and the kernel may drop the \
                     probes of such a process, so calls may be missing. {USE_SYSTEM_WIDE}"
                ));
            }
        }
    }

    fn place_late(&mut self, pid: u32, thread: u32, index: FileIndex, stops: bool) {
        if self.links.files(self.reach(pid, thread, index)).any(|placed| placed == index) {
            return;
        }
        let file = &self.plan.files[index];
        let path = file.file.path().display();
        let advice = match file.is_system_wide {
            true => "To have them there from the start, give its whole path in the pattern",
            false => USE_SYSTEM_WIDE,
        };
        let mut warning = format!(
            "the probes in {path} were placed a moment after a process began to run it, so its \
             first calls may be missing. {advice}"
        );
        if !file.is_system_wide && !self.links.program.has_batches() && self.links.retired.is_full()
        {
            warning = format!(
                "processes came faster than the kernel could remove their probes, so some got none \
                 in {path}, and their calls are missing. {USE_SYSTEM_WIDE}"
            );
        } else if !stops
            && let Err(error) = self.cover(pid, thread, index)
            && living_thread(pid).is_some()
        {
            warning = format!("{error:#}");
        }
        self.report_late(warning);
    }

    fn reach(&self, pid: u32, thread: u32, file: FileIndex) -> Reach {
        match self.targets.get(&pid) {
            _ if self.plan.files[file].is_system_wide => Reach::SystemWide,
            Some(target) => target.reach(),
            None => Reach::ProcessOf { thread },
        }
    }

    /// Gives a process the file's probes, unless it has them. `thread` is a living one.
    fn cover(&mut self, pid: u32, thread: u32, file: FileIndex) -> Result<()> {
        let reach = self.reach(pid, thread, file);
        if self.links.files(reach).any(|placed| placed == file) {
            return Ok(());
        }
        if reach != Reach::SystemWide {
            ensure!(
                thread == pid || !self.links.program.has_batches(),
                "process {pid} gets no probes: the kernel binds them to its first thread, which \
                 has ended. Use `--probe-system-wide`"
            );
            let new = || Target { start_time: start_time(pid), thread, is_orphaned: false };
            self.targets.entry(pid).or_insert_with(new);
        }
        self.links.add(&self.plan, file, reach)
    }

    fn report_late(&mut self, warning: String) {
        let _ = self.aggregator.send(Entry::Losses(Loss::ProbesPlacedLate, 1));
        self.plan.warnings.push(warning);
    }

    fn pass_on_warnings(&mut self) {
        for warning in self.plan.warnings.drain(..) {
            if self.warned.insert(warning.clone()) {
                let _ = self.aggregator.send(Entry::Warning(warning));
            }
        }
    }
}
