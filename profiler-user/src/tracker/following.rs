//! Begins and ends sessions, and does whatever is due in between.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_common::group::KeyFilter;
use ktau_common::id::SessionId;
use ktau_common::task::TaskState;
use ktau_core::model::losses::Loss;

use super::discovery::Token;
use super::kernel::Kernel;
use super::process::{Process, Purpose};
use super::session::{Dumps, Session, Settings};
use super::state::Tracker;
use crate::bpf::PIDS_PER_WALK;
use crate::model::catalog::ProcessEvent;
use crate::model::{Entry, Occasion};

/// How long an attach waits for the next of its processes to be woken.
const WAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an ending session waits for its processes to be made dormant.
const DORMANCY_TIMEOUT: Duration = Duration::from_secs(2);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(100);

/// Which tasks to begin following.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// A child that has yet to execute its command, from the moment that it does.
    Launched(u32),
    Running(&'a [u32]),
    Everything,
}

impl<K: Kernel> Tracker<K> {
    pub fn begin(&mut self, settings: Settings, aggregator: Sender<Entry>) -> Result<SessionId> {
        let id = SessionId::new(self.next_serial() as u32);
        let id = id.context("no id for the session: try again")?;
        if let Some((stacks, options)) = self.stacks.as_mut().zip(settings.stacks.clone()) {
            stacks.begin_session(id, options)?;
        }
        if let Some((stacks, options)) = self.stacks.as_mut().zip(settings.waits.clone()) {
            stacks.begin_waits(id, options)?;
        }
        let session = Session {
            settings,
            token: Token::new()?,
            aggregator,
            dumps: Dumps::default(),
            code_watcher: None,
            started_ns: self.kernel.now_ns(),
            steal_before_ns: self.host.steal_ns(),
            losses_before: self.machine_losses().collect(),
            ends_by: None,
            sampling: Default::default(),
        };
        for culprit in &self.culprits {
            self.name_culprit(&session, culprit);
        }
        self.sessions.insert(id, session);
        Ok(id)
    }

    /// Follows `targets` and, if the session follows children, their descendants. Returns once
    /// all are followed. The linked ones are woken soon after.
    pub fn adopt(&mut self, id: SessionId, targets: Targets) -> Result<()> {
        let settings = &self.sessions.get(&id).context("no such session")?.settings;
        let (pids, state) = match &targets {
            Targets::Launched(pid) => (std::slice::from_ref(pid), TaskState::AwaitingExec),
            Targets::Running(pids) => (*pids, TaskState::Counting),
            Targets::Everything => (&[0][..], TaskState::Counting),
        };
        let control = self.kernel.control();
        control.session.set(Some(id));
        control.options.set(settings.options);
        control.filter.set(KeyFilter::new(settings.measured(self.kernel.measured())));
        control.adopt_all.set(matches!(targets, Targets::Everything).into());
        control.initial_state.set(state);
        let newest = self.serial;
        for pids in pids.chunks(PIDS_PER_WALK) {
            while self.kernel.adopt(pids)? {
                self.read_events();
            }
        }
        if state == TaskState::Counting {
            let adopted = self.processes_of(id).filter(|(_, process)| process.serial > newest);
            for pid in Vec::from_iter(adopted.map(|(pid, _)| pid)) {
                self.inspect(pid, Purpose::Wake);
            }
        }
        Ok(())
    }

    /// Returns once the linked ones among the adopted processes record.
    pub fn await_waking(&mut self, id: SessionId) {
        let takes_clients = self.sessions.get(&id).is_some_and(Session::takes_new_clients);
        let mut waiting = if takes_clients { self.pids(id) } else { Vec::new() };
        self.await_stacks(id);
        let mut deadline = Instant::now() + WAKE_TIMEOUT;
        while !waiting.is_empty() && Instant::now() < deadline {
            self.work_briefly();
            let before = waiting.len();
            waiting.retain(|pid| self.processes.get(pid).is_some_and(is_with_inspector));
            if waiting.len() < before {
                deadline = Instant::now() + WAKE_TIMEOUT;
            }
        }
        for pid in waiting {
            let cause = "cannot be inspected so far, so any regions of its are missing. Check \
                whether a file system that it uses hangs";
            self.report_missing(pid, Loss::ThreadsNotRecorded, cause);
        }
    }

    /// Returns once the session's stacks so far have been unwound, those of adopted threads too.
    pub fn await_stacks(&mut self, id: SessionId) {
        self.with_stacks(|stacks| stacks.await_unwinding(id));
    }

    /// Has `watcher` told of every process that starts, execs or maps code from now on.
    pub fn watch_code(&mut self, id: SessionId, watcher: impl Fn(u32, ProcessEvent) + 'static) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.code_watcher = Some(Box::new(watcher));
        }
    }

    /// Does all that is waiting or due, and never waits itself.
    pub fn work(&mut self) {
        self.read_events();
        self.answer_discovery();
        self.grant_dumps();
        self.inspect_due();
        self.finish_ending_sessions();
    }

    /// When [`Tracker::work`] has something to do even if no descriptor signals.
    pub fn next_due(&self) -> Option<Instant> {
        let at_once = (self.backlog() > 0 || self.discovery.may_have_callers).then(Instant::now);
        let inspection = self.inspections.first().map(|&(due, _)| due);
        let caller = self.callers.front().map(|&(due, _)| due);
        let ends = self.sessions.values().filter_map(|session| session.ends_by);
        [at_once, inspection, caller].into_iter().flatten().chain(ends).min()
    }

    /// A process is reaped a moment before its threads leave their CPUs for the last time.
    pub fn await_exit(&mut self, pid: u32) {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        self.read_events();
        while self.processes.contains_key(&pid) && Instant::now() < deadline {
            self.work_briefly();
        }
    }

    /// Leaves the session's processes as they were before it, and sends the final snapshot. If
    /// some are linked, [`Tracker::work`] completes that.
    pub fn end(&mut self, id: SessionId) {
        self.read_events();
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.ends_by.get_or_insert(Instant::now() + DORMANCY_TIMEOUT);
        // Clients stop first, so that their trees hold nothing that the kernel's counters lack.
        for pid in self.pids(id) {
            self.inspect(pid, Purpose::MakeDormant);
        }
        self.finish_ending_sessions();
    }

    /// Returns once the final snapshot has been sent.
    pub fn end_and_wait(&mut self, id: SessionId) {
        self.end(id);
        while self.has_session(id) {
            self.work_briefly();
        }
    }

    fn work_briefly(&mut self) {
        std::thread::sleep(POLL);
        self.work();
    }

    fn finish_ending_sessions(&mut self) {
        let is_over = |id: SessionId, deadline: Instant| {
            let mut linked = self.processes_of(id).filter(|(_, it)| it.program.is_linked);
            deadline <= Instant::now() || !linked.any(|(_, process)| is_with_inspector(process))
        };
        let ending = self.sessions.iter().filter_map(|(&id, it)| Some((id, it.ends_by?)));
        for (id, _) in Vec::from_iter(ending.filter(|&(id, deadline)| is_over(id, deadline))) {
            self.snapshot(id, Occasion::Final);
            self.sessions.remove(&id);
            self.with_stacks(|stacks| stacks.end_session(id));
            // A thread that is forking just now may leave a child, which is dropped at its birth.
            let handles = self.processes_of(id).flat_map(|(_, process)| &process.threads);
            for handle in Vec::from_iter(handles.copied()) {
                self.kernel.unfollow(handle);
                self.forget(handle);
            }
            self.slots.give_back(&mut self.kernel);
            self.kernel.remove_shared_slots(id);
        }
    }
}

fn is_with_inspector(process: &Process) -> bool {
    process.program.is_with_inspector
}
