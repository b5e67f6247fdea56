//! The tracker's tables.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use anyhow::Result;
use ktau_common::id::{Handle, SessionId, SlotId};
use ktau_common::message::Culprit;
use ktau_core::model::losses::Loss;
use ktau_core::os::clock::Source;

use super::discovery::{Caller, DiscoverySocket};
use super::host::Host;
use super::kernel::Kernel;
use super::process::Process;
use super::session::Session;
use super::slots::SlotSupply;
use super::thread::{Followed, task_name};
use crate::bpf;
use crate::model::Entry;
use crate::model::stacks::StackSource;

pub struct Tracker<K = bpf::Kernel> {
    pub kernel: K,
    /// Without it, threads have no stacks and no command lines.
    pub stacks: Option<Box<dyn StackSource>>,
    pub(super) host: Box<dyn Host>,
    pub(super) discovery: DiscoverySocket,
    /// Starting programs that get their answer once their rank has been read, or at that time.
    pub(super) callers: VecDeque<(Instant, Caller)>,
    pub(super) clock: Source,
    pub(super) sessions: HashMap<SessionId, Session>,
    pub(super) processes: HashMap<u32, Process>,
    pub(super) threads: HashMap<Handle, Followed>,
    pub(super) slots: SlotSupply,
    pub(super) unread_spares: Vec<UnreadSpare>,
    /// Each process's `next_inspection`, with its pid.
    pub(super) inspections: BTreeSet<(Instant, u32)>,
    /// The threads that their aggregators have had an [`Entry::Streaming`] for.
    pub(super) streaming: HashSet<Handle>,
    /// Every culprit so far, for sessions that begin later.
    pub(super) culprits: Vec<Culprit>,
    pub(super) events_read: u64,
    pub(super) events_lost: u64,
    /// Numbers sessions, processes, programs and threads in the order of their appearance.
    pub(super) serial: u64,
}

/// A spare that no thread can claim yet.
pub struct UnreadSpare {
    pub pid: u32,
    /// The serial number of the program that left it.
    pub program: u64,
    pub slot: SlotId,
    pub owner: u64,
}

impl<K: Kernel> Tracker<K> {
    pub fn new(mut kernel: K, host: impl Host + 'static) -> Result<Self> {
        let slots = SlotSupply::default();
        slots.replenish(&mut kernel)?;
        Ok(Self {
            kernel,
            stacks: None,
            host: Box::new(host),
            discovery: DiscoverySocket::open()?,
            callers: VecDeque::new(),
            clock: Source::detect(),
            sessions: HashMap::new(),
            processes: HashMap::new(),
            threads: HashMap::new(),
            slots,
            unread_spares: Vec::new(),
            inspections: BTreeSet::new(),
            streaming: HashSet::new(),
            culprits: Vec::new(),
            events_read: 0,
            events_lost: 0,
            serial: 0,
        })
    }

    pub fn discovery_number(&self) -> u32 {
        self.discovery.number
    }

    /// Readable when a starting program asks for a daemon.
    pub fn discovery_fd(&self) -> std::io::Result<OwnedFd> {
        self.discovery.listener.as_fd().try_clone_to_owned()
    }

    /// False once its final snapshot has been sent.
    pub fn has_session(&self, id: SessionId) -> bool {
        self.sessions.contains_key(&id)
    }

    /// The session that follows a process.
    pub fn follower_of(&self, pid: u32) -> Option<SessionId> {
        self.processes.get(&pid).map(|process| process.session)
    }

    pub fn pids(&self, id: SessionId) -> Vec<u32> {
        self.processes_of(id).map(|(pid, _)| pid).collect()
    }

    /// How many living threads each session has.
    pub fn thread_counts(&self) -> HashMap<SessionId, usize> {
        let mut counts = HashMap::new();
        for process in self.processes.values() {
            *counts.entry(process.session).or_default() += process.threads.len();
        }
        counts
    }

    pub(super) fn processes_of(&self, id: SessionId) -> impl Iterator<Item = (u32, &Process)> {
        let all = self.processes.iter().map(|(&pid, process)| (pid, process));
        all.filter(move |(_, process)| process.session == id)
    }

    pub(super) fn session_of(&self, pid: u32) -> Option<&Session> {
        self.sessions.get(&self.follower_of(pid)?)
    }

    pub(super) fn with_stacks(&mut self, work: impl FnOnce(&mut dyn StackSource)) {
        if let Some(stacks) = &mut self.stacks {
            work(&mut **stacks);
        }
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn tell(&self, pid: u32, entry: Entry) {
        if let Some(session) = self.session_of(pid) {
            session.tell(entry);
        }
    }

    /// `what` continues a sentence that begins with the process.
    pub(super) fn warn_of(&self, pid: u32, what: &str) {
        let first = self.processes.get(&pid).and_then(|process| process.threads.first());
        let name = first.map(|&handle| task_name(self.kernel.task(handle).name.get()));
        let warning = format!("process {pid} ({}) {what}", name.unwrap_or_default());
        log::debug!("{warning}");
        self.tell(pid, Entry::Warning(warning));
    }

    /// Counts a loss, and gives its cause as [`Tracker::warn_of`] does.
    pub(super) fn report_loss(&self, pid: u32, loss: Loss, cause: &str) {
        self.tell(pid, Entry::Losses(loss, 1));
        self.warn_of(pid, cause);
    }
}
