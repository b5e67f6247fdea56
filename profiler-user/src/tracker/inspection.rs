//! Finds and wakes the linked programs among the followed processes, and makes them dormant again.
//!
//! Waking takes two of the inspector's jobs. The first finds the control page. The tracker then
//! makes sure that this was still the process that it follows, and the second writes to the page.

use std::io;
use std::time::{Duration, Instant};

use ktau_common::id::Handle;
use ktau_common::protocol::AttachState;
use ktau_common::task::{Ids, TaskState, TaskTraits};
use ktau_core::model::losses::Loss;

use super::control_page::ControlPage;
use super::discovery::{Caller, Token};
use super::inspector::{Action, Finding, Job, Outcome};
use super::kernel::Kernel;
use super::process::Purpose;
use super::state::Tracker;

/// Each turn answers at most this many, so that a flood cannot starve the rest.
const CALLERS_AT_ONCE: usize = 256;
/// How long a starting program is kept waiting for its rank to be read, lest it end before that.
const RANK_TIMEOUT: Duration = Duration::from_millis(50);
/// How often it is checked whether the other daemon that a process records for has gone.
const TAKEOVER_POLL: Duration = Duration::from_millis(20);
/// Each turn begins at most this many, so that events are read in between.
const INSPECTIONS_AT_ONCE: usize = 16;

const SANDBOXED: &str = "runs under a seccomp filter that may punish the ktau library's system \
    calls, so threads that were not recording yet record no regions. Allow the calls listed in \
    docs/instrumenting.md, or start the program under ktaud and enter a region before the filter";
const NO_CLOCK: &str = "has forbidden itself the cycle counter, so it records no more regions. \
    Leave PR_SET_TSC out while it is profiled";
const SANDBOXED_CHILD: &str = "has a child that installed a seccomp filter before its first \
    region, so threads and children that were not recording yet record no regions. Enter a region \
    in that child before the filter";
const UNHEARD: &str = "has a ktau library that is too old to reach ktaud unless system calls are \
    traced, so it records no regions. Add SYSCALL to --groups, or link it anew";
const PROFILES_ITSELF: &str = "profiles itself into PROFILEDIR, so its regions are recorded there \
    and not here. Start it without that variable";
const RECORDS_ELSEWHERE: &str = "records its regions for another ktaud, so they are missing here \
    for as long as that one profiles it. Attach one ktaud at a time";

impl<K: Kernel> Tracker<K> {
    pub(super) fn answer_discovery(&mut self) {
        for _ in 0..CALLERS_AT_ONCE {
            let Some(caller) = self.discovery.next_caller() else { break };
            self.read_events();
            let pid = caller.pid;
            let is_unread = self.processes.get(&pid).is_some_and(|it| it.program.rank.is_none());
            if is_unread && self.attach_state_of(pid).is_some() && !self.is_calling(pid) {
                self.callers.push_back((Instant::now() + RANK_TIMEOUT, caller));
                self.inspect(pid, Purpose::ReadRank);
            } else {
                self.answer(caller);
            }
        }
        while let Some((_, caller)) = self.callers.pop_front_if(|(due, _)| *due <= Instant::now()) {
            self.answer(caller);
        }
    }

    /// Keeps starting programs from waiting for a daemon that answers no more.
    pub fn close_discovery(&mut self) {
        self.discovery.close();
        self.callers.clear();
    }

    fn is_calling(&self, pid: u32) -> bool {
        self.callers.iter().any(|(_, caller)| caller.pid == pid)
    }

    fn answer(&mut self, caller: Caller) {
        if let Some(attach_state) = self.attach_state_of(caller.pid)
            && let Some(process) = self.processes.get_mut(&caller.pid)
        {
            process.program.is_linked = true;
            // The library says that it is registering before it calls.
            let is_heard = |handle| self.kernel.task(handle).state.get() == TaskState::Registering;
            if self.kernel.sees_syscalls() || process.threads.iter().copied().any(is_heard) {
                caller.admit(attach_state);
            } else {
                self.report_missing(caller.pid, Loss::ThreadsNotRecorded, UNHEARD);
            }
        }
    }

    /// `None` if the process is not to record.
    fn attach_state_of(&self, pid: u32) -> Option<AttachState> {
        let process = self.processes.get(&pid).filter(|it| !it.is_sandboxed(&self.kernel))?;
        let session = self.session_of(pid).filter(|it| pid != 0 && it.takes_new_clients())?;
        process.attach_state(&self.kernel, session)
    }

    /// Inspects the processes that are due, each less often as it ages.
    pub(super) fn inspect_due(&mut self) {
        for _ in 0..INSPECTIONS_AT_ONCE {
            let Some(&(due, pid)) = self.inspections.first() else { return };
            if due > Instant::now() {
                return;
            }
            self.inspections.pop_first();
            let Some(process) = self.processes.get_mut(&pid) else { continue };
            let delay = process.next_inspection.take().map_or(TAKEOVER_POLL, |(_, delay)| delay);
            process.program.records_for.take_if(|token| !Token::is_alive(*token));
            if process.program.records_for.is_some() {
                self.schedule_inspection(pid, TAKEOVER_POLL);
            } else {
                self.inspect(pid, Purpose::Wake);
                self.schedule_inspection(pid, delay.saturating_mul(2));
            }
        }
    }

    pub(super) fn schedule_inspection(&mut self, pid: u32, delay: Duration) {
        self.cancel_inspection(pid);
        if let Some(process) = self.processes.get_mut(&pid) {
            let due = Instant::now() + delay;
            process.next_inspection = Some((due, delay));
            self.inspections.insert((due, pid));
        }
    }

    pub(super) fn cancel_inspection(&mut self, pid: u32) {
        if let Some((due, _)) =
            self.processes.get_mut(&pid).and_then(|it| it.next_inspection.take())
        {
            self.inspections.remove(&(due, pid));
        }
    }

    /// Also learns what the kernel side does not tell: the rank, and the threads' affinities.
    pub(super) fn inspect(&mut self, pid: u32, purpose: Purpose) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(session) = self.sessions.get(&process.session) else { return };
        let program = &mut process.program;
        if program.is_with_inspector {
            program.next_purpose = program.next_purpose.max(Some(purpose));
            return;
        }
        let action = match purpose {
            Purpose::Wake if session.takes_new_clients() && program.process_slot.is_none() => {
                Action::FindControlPage
            }
            Purpose::MakeDormant if program.is_linked => {
                Action::MakeDormant { token: session.token.number }
            }
            Purpose::MakeDormant => return,
            Purpose::Wake | Purpose::ReadRank => Action::Nothing,
        };
        for handle in &process.threads {
            if let Some(thread) = self.threads.get_mut(handle) {
                thread.refresh_affinity(&self.kernel, &*self.host);
            }
        }
        self.submit(pid, action);
    }

    fn submit(&mut self, pid: u32, action: Action) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(handle) = process.living_threads(&self.kernel).next() else { return };
        let (task, program) = (self.kernel.task(handle), &mut process.program);
        let reads_rank = program.rank.is_none();
        let has_work = reads_rank || !matches!(action, Action::Nothing);
        if has_work && task.state.get() != TaskState::AwaitingExec {
            program.is_with_inspector = true;
            let job = Job { ids: task.ids.get(), program: program.serial, reads_rank, action };
            self.host.inspect(process.session, job);
        }
    }

    pub(super) fn read_findings(&mut self) {
        while let Some(finding) = self.host.next_finding() {
            self.on_finding(finding);
        }
    }

    fn on_finding(&mut self, Finding { ids, program: serial, rank, outcome }: Finding) {
        let pid = ids.pid;
        let is_ending = self.session_of(pid).is_some_and(|session| session.ends_by.is_some());
        let program = self.processes.get_mut(&pid).map(|process| &mut process.program);
        let Some(program) = program.filter(|program| program.serial == serial) else { return };
        program.is_with_inspector = false;
        program.rank = program.rank.or(rank);
        let next_purpose = program.next_purpose.take();
        match outcome {
            Outcome::Nothing => {}
            Outcome::ControlPage(page) => {
                program.is_linked = true;
                self.on_control_page(ids, page);
            }
            Outcome::Overtaken => self.schedule_inspection(pid, TAKEOVER_POLL),
            // The children that it has from now on need not be made dormant.
            Outcome::Dormant => program.is_linked &= !is_ending,
            Outcome::Failed(error) if self.is_alive(ids) => {
                let mut cause =
                    format!("cannot be woken, so any regions of its are missing: {error}");
                if error.kind() == io::ErrorKind::PermissionDenied {
                    cause += ". That takes CAP_SYS_PTRACE, and kernel.yama.ptrace_scope below 3";
                }
                self.report_missing(pid, Loss::ThreadsNotRecorded, &cause);
            }
            Outcome::Failed(_) => {}
        }
        let waiting = self.callers.iter().position(|(_, caller)| caller.pid == pid);
        if let Some((_, caller)) = waiting.and_then(|index| self.callers.remove(index)) {
            self.answer(caller);
        }
        if let Some(purpose) = next_purpose {
            self.inspect(pid, purpose);
        }
    }

    fn on_control_page(&mut self, ids: Ids, page: ControlPage) {
        let (pid, found) = (ids.pid, page.state);
        if self.processes.get(&pid).is_some_and(|process| process.is_sandboxed(&self.kernel)) {
            return self.report_missing(pid, Loss::ThreadsNotRecorded, self.restriction_of(pid));
        }
        let Some(ours) = self.attach_state_of(pid).filter(|it| it.token() != found.token()) else {
            return;
        };
        if found.token() == AttachState::LOCAL.token() {
            self.report_missing(pid, Loss::ProcessesRecordingElsewhere, PROFILES_ITSELF);
        } else if found.is_from_daemon() && Token::is_alive(found.token()) {
            self.on_recording_elsewhere(pid, found.token());
        } else if page.needs_syscall_hooks && !self.kernel.sees_syscalls() {
            self.report_missing(pid, Loss::ThreadsNotRecorded, UNHEARD);
        } else if self.is_alive(ids) {
            // Had the thread ended, its id might have been somebody else's.
            self.submit(pid, Action::Wake(page, ours));
        }
    }

    fn is_alive(&self, ids: Ids) -> bool {
        self.processes.get(&ids.pid).is_some_and(|process| {
            let mut living = process.living_threads(&self.kernel);
            living.any(|handle| self.kernel.task(handle).ids.get() == ids)
        })
    }

    /// The process is taken over once the session with this token has gone.
    pub(super) fn on_recording_elsewhere(&mut self, pid: u32, token: u32) {
        self.report_missing(pid, Loss::ProcessesRecordingElsewhere, RECORDS_ELSEWHERE);
        if let Some(process) = self.processes.get_mut(&pid)
            && process.program.records_for.replace(token).is_none()
        {
            self.schedule_inspection(pid, TAKEOVER_POLL);
        }
    }

    /// Says that a program's regions are missing, once however often that is found.
    pub(super) fn report_missing(&mut self, pid: u32, loss: Loss, cause: &str) {
        if let Some(process) = self.processes.get_mut(&pid)
            && !std::mem::replace(&mut process.program.is_reported_missing, true)
        {
            self.report_loss(pid, loss, cause);
        }
    }

    /// The warning for a process that has restricted threads.
    pub(super) fn restriction_of(&self, pid: u32) -> &'static str {
        let mut threads = self.processes.get(&pid).into_iter().flat_map(|it| &it.threads);
        let has_filter =
            threads.any(|&it| self.kernel.task(it).traits.get().contains(TaskTraits::SANDBOXED));
        if has_filter { SANDBOXED } else { NO_CLOCK }
    }

    pub(super) fn on_sandboxed(&mut self, handle: Handle, pid: u32) {
        // A child that has yet to register is told through its parent's slot, and so its parent is
        // too.
        let slot = self.kernel.task(handle).process_slot.get();
        let mut all = self.processes.iter();
        let owner = all.find(|(_, it)| slot.is_some() && it.program.process_slot == slot);
        if let Some((&owner, _)) = owner.filter(|&(&owner, _)| owner != pid) {
            self.warn_of(owner, SANDBOXED_CHILD);
        }
        match self.processes.get(&pid).map(|process| &process.program) {
            Some(program) if program.process_slot.is_some() => {
                self.warn_of(pid, self.restriction_of(pid))
            }
            // It has no slot through which the kernel side could tell it.
            Some(program) if program.is_linked => {
                self.inspect(pid, Purpose::MakeDormant);
                self.report_missing(pid, Loss::ThreadsNotRecorded, self.restriction_of(pid));
            }
            _ => {}
        }
    }
}
