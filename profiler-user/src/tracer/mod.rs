//! Keeps track of the followed threads, and reports on them to their sessions' ledgers.
//!
//! This is the part that runs as root and that clients wait for, so it leaves call trees and files
//! to the ledgers.

mod bursts;
mod clients;
mod door;
mod dumps;
mod life;
mod stream;
mod thread;
mod wake;
mod welcome;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_common::task::{Handle, SlotId, silence};
use ktau_core::clock::Source;
use ktau_core::losses;
use procfs::CurrentSI;

use self::door::{Door, Token};
use self::thread::Followed;
use crate::kernel::{Kernel, PIDS_PER_WALK, hooks};
use crate::ledger::allowance::Allowances;
use crate::ledger::{Entry, Occasion, Sighting, Snapshot};

/// When a new process is first looked at. Most have ended by then, and cost nothing.
const FIRST_INSPECTION: Duration = Duration::from_millis(200);
/// About what the news of a thread's end takes.
const TYPICAL_ENTRY_BYTES: usize = 2 << 10;

pub type SessionId = u32;

#[derive(Default)]
pub struct Settings {
    /// Bits of [`ktau_common::task::option`].
    pub options: u32,
    pub slowest: u32,
    /// Whether linked programs are woken and enrolled.
    pub takes_clients: bool,
    /// If set, only this user's tasks are named as culprits.
    pub names_only_of: Option<u32>,
    /// The rank of a process that has none of its own, or ended before that was read.
    pub rank: Option<u32>,
    pub allowances: Allowances,
}

/// Which tasks to begin following.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// A child that has yet to execute its command, from the moment that it does.
    Launched(u32),
    Running(&'a [u32]),
    Everything,
}

/// One profile in the making.
struct Session {
    settings: Settings,
    token: Token,
    ledger: Sender<Entry>,
    dumps: dumps::Dumps,
    /// Is told the pid of each process that has new code.
    code_watcher: Option<Box<dyn Fn(u32)>>,
    started_ns: u64,
    /// The machine's counters when it began.
    steal_before_ns: Option<u64>,
    losses_before: [u64; 4],
}

impl Session {
    /// For entries of which a program can cause any number.
    fn tell(&self, entry: Entry) {
        let _charge = self.settings.allowances.news.charge(TYPICAL_ENTRY_BYTES);
        // A ledger that has gone has reported why.
        let _ = self.ledger.send(entry).and(self.ledger.send(Entry::Postage { _charge }));
    }
}

struct Process {
    session: SessionId,
    serial: u64,
    threads: BTreeSet<Handle>,
    /// How many of them have a shared slot.
    recorders: usize,
    rank: Option<u32>,
    is_linked: bool,
    /// Where the kernel side answers its client. 0 until a thread has enrolled.
    home: SlotId,
    /// Slots that it may read for as long as it runs this program, whichever thread had them.
    held_slots: Vec<SlotId>,
    /// When it is next looked at, and how long a wait that was.
    inspection: (Instant, Duration),
}

pub struct Tracer {
    pub kernel: Kernel,
    door: Door,
    clock: Source,
    sessions: HashMap<SessionId, Session>,
    processes: HashMap<u32, Process>,
    threads: HashMap<Handle, Followed>,
    /// How many of the threads have a shared slot, and so no private one.
    recorders: usize,
    inspections: BTreeSet<(Instant, u32, u64)>,
    /// The threads that their ledgers have had an [`Entry::Streaming`] for.
    streaming: HashSet<Handle>,
    finder: wake::Finder,
    /// Every culprit so far, with its user, for sessions that begin later.
    culprits: Vec<life::Culprit>,
    notices_read: u64,
    bursts: bursts::Bursts,
    notices_lost: u64,
    /// Numbers sessions, processes and threads in the order of their appearance.
    serial: u64,
}

impl Tracer {
    pub fn new(kernel: Kernel) -> Result<Self> {
        Ok(Self {
            kernel,
            door: Door::open()?,
            clock: Source::detect(),
            sessions: HashMap::new(),
            processes: HashMap::new(),
            threads: HashMap::new(),
            recorders: 0,
            inspections: BTreeSet::new(),
            streaming: HashSet::new(),
            finder: wake::Finder::default(),
            culprits: Vec::new(),
            notices_read: 0,
            bursts: bursts::Bursts::default(),
            notices_lost: 0,
            serial: 0,
        })
    }

    pub fn door_number(&self) -> u32 {
        self.door.number
    }

    /// Readable when [`Tracer::answer_door`] has work.
    pub fn doorbell(&self) -> Result<OwnedFd> {
        Ok(self.door.listener.as_fd().try_clone_to_owned()?)
    }

    pub fn begin(&mut self, settings: Settings, ledger: Sender<Entry>) -> Result<SessionId> {
        self.serial += 1;
        let session = Session {
            settings,
            token: Token::new()?,
            ledger,
            dumps: dumps::Dumps::default(),
            code_watcher: None,
            started_ns: self.kernel.now_ns(),
            steal_before_ns: steal_ns(),
            losses_before: self.machine_losses().map(|(_, count)| count),
        };
        self.culprits.iter().for_each(|culprit| session.name_culprit(culprit));
        self.sessions.insert(self.serial as SessionId, session);
        Ok(self.serial as SessionId)
    }

    /// Follows `targets` and, if the session follows children, their descendants. Returns once
    /// all are followed and the linked ones awake.
    pub fn adopt(&mut self, id: SessionId, targets: Targets) -> Result<()> {
        let options = self.sessions.get(&id).context("no such session")?.settings.options;
        let control = self.kernel.control();
        control.session.set(id);
        control.options.set(options);
        control.adopt_all.set(matches!(targets, Targets::Everything).into());
        let is_launched = matches!(targets, Targets::Launched(_));
        control.silence.set(if is_launched { silence::UNTIL_EXEC } else { silence::NONE });
        let pids = match &targets {
            Targets::Launched(pid) => std::slice::from_ref(pid),
            Targets::Running(pids) => pids,
            Targets::Everything => &[0],
        };
        let newest = self.serial;
        for pids in pids.chunks(PIDS_PER_WALK) {
            while self.kernel.adopt(pids)? {
                self.pump();
            }
        }
        if !is_launched {
            let adopted = self.processes.iter().filter(|(_, process)| process.serial > newest);
            for pid in adopted.map(|(&pid, _)| pid).collect::<Vec<_>>() {
                self.inspect(pid);
                self.pump();
            }
        }
        Ok(())
    }

    /// Has `watcher` told of every process that starts, execs or maps code from now on.
    pub fn watch_code(&mut self, id: SessionId, watcher: impl Fn(u32) + 'static) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.code_watcher = Some(Box::new(watcher));
        }
    }

    /// The session that follows a process.
    pub fn follower_of(&self, pid: u32) -> Option<SessionId> {
        self.processes.get(&pid).map(|process| process.session)
    }

    pub fn pids(&self, id: SessionId) -> Vec<u32> {
        self.processes
            .iter()
            .filter(|(_, process)| process.session == id)
            .map(|(&pid, _)| pid)
            .collect()
    }

    /// How many living threads each session has.
    pub fn thread_counts(&self) -> HashMap<SessionId, usize> {
        let mut counts = HashMap::new();
        for process in self.processes.values() {
            *counts.entry(process.session).or_default() += process.threads.len();
        }
        counts
    }

    /// For a session whose command has ended.
    pub fn survivors_warning(&self, id: SessionId) -> Option<String> {
        let count = self.pids(id).len();
        (count > 0).then(|| {
            format!(
                "{count} of the command's processes outlived it, and are profiled up to its end"
            )
        })
    }

    /// A process is reaped a moment before its threads leave their CPUs for the last time.
    pub fn await_end_of(&mut self, pid: u32) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while {
            self.pump();
            self.processes.contains_key(&pid)
        } && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Has the session's ledger make a profile of everything so far.
    pub fn snapshot(&mut self, id: SessionId, occasion: Occasion) {
        self.pump();
        let Some(session) = self.sessions.get(&id) else { return };
        let processes = self.processes.values().filter(|process| process.session == id);
        let handles = processes.flat_map(|process| &process.threads);
        let since_start = |((name, count), before): ((&'static str, u64), u64)| {
            (name, count.saturating_sub(before))
        };
        let snapshot = Snapshot {
            occasion,
            unread: Arc::clone(&session.dumps.unread),
            live: handles.filter_map(|&handle| self.sighting(handle)).collect(),
            duration_ns: self.kernel.now_ns().saturating_sub(session.started_ns),
            steal_ns: steal_ns()
                .zip(session.steal_before_ns)
                .map(|(now, before)| now.saturating_sub(before)),
            losses: self
                .machine_losses()
                .into_iter()
                .zip(session.losses_before)
                .map(since_start)
                .collect(),
        };
        let _ = session.ledger.send(Entry::Snapshot(snapshot));
    }

    /// Sends the final snapshot, and leaves the session's processes as they were before it.
    pub fn end(&mut self, id: SessionId) {
        self.pump();
        // Clients stop first, so that their trees hold nothing that the kernel's counters lack.
        for pid in self.pids(id) {
            self.lull(pid);
        }
        self.snapshot(id, Occasion::Final);
        self.sessions.remove(&id);
        // A thread that is forking just now may leave a child behind, which `pump` then drops.
        for pid in self.pids(id) {
            for handle in
                self.processes.get(&pid).map(|process| process.threads.clone()).unwrap_or_default()
            {
                self.kernel.unfollow(handle);
                self.forget(handle);
            }
        }
        self.kernel.slots.forget_session(id);
    }

    /// `None` for a launched child that never got to its command.
    fn sighting(&self, handle: Handle) -> Option<Sighting> {
        let followed = self.threads.get(&handle)?;
        let process = self.processes.get(&followed.pid)?;
        if self.kernel.task(handle).silence.get() == silence::UNTIL_EXEC {
            return None;
        }
        let stretch = followed.stretch(&self.kernel);
        let mut thread = followed.describe(&self.kernel);
        let settings = self.sessions.get(&process.session).map(|session| &session.settings);
        thread.rank = process.rank.or(settings.and_then(|settings| settings.rank));
        let place = followed.place(process, &thread);
        Some(Sighting { handle, place, thread, stretch })
    }

    fn machine_losses(&self) -> [(&'static str, u64); 4] {
        let control = self.kernel.control();
        [
            (losses::PROGRAM_RUNS_MISSED, hooks::missed_runs(&self.kernel.programs)),
            (losses::NOTICES_LOST, control.notices_lost.get()),
            (losses::THREADS_NOT_FOLLOWED, control.threads_not_followed.get()),
            (losses::CPUS_WITHOUT_FAULT_HOOKS, self.kernel.coverage.late_cpus()),
        ]
    }

    fn session_of(&self, pid: u32) -> Option<&Session> {
        self.sessions.get(&self.processes.get(&pid)?.session)
    }

    fn tell(&self, pid: u32, entry: Entry) {
        if let Some(session) = self.session_of(pid) {
            session.tell(entry);
        }
    }
}

/// What the hypervisor has taken from all CPUs since boot.
fn steal_ns() -> Option<u64> {
    Some(procfs::KernelStats::current().ok()?.total.steal_ms()? * 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_sessions_are_overrun_by_262_144_unread_entries_in_all() {
        let (allowances, (ledger, unread)) = (Allowances::default(), std::sync::mpsc::channel());
        let sessions = [(); 2].map(|()| Session {
            settings: Settings { allowances: allowances.clone(), ..Settings::default() },
            token: Token::new().unwrap(),
            ledger: ledger.clone(),
            dumps: dumps::Dumps::default(),
            code_watcher: None,
            started_ns: 0,
            steal_before_ns: None,
            losses_before: [0; 4],
        });
        let tell = |number: usize| sessions[number % 2].tell(Entry::Losses("any", 1));
        (0..262_144).for_each(tell);
        assert_eq!(allowances.overrun(), None);
        tell(0);
        assert!(allowances.overrun().unwrap().contains("made threads faster"));
        unread.try_iter().take(2).for_each(drop);
        assert_eq!(allowances.overrun(), None);
    }
}
