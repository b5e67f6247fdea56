//! Reads and writes the memory and files of targets, on threads that may get stuck.
//!
//! Even /proc/PID/environ takes the process's `mmap_lock`, which a fault on a hung file system can
//! keep for ever. Each session has threads of its own, so that it can hold up no other.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ktau_common::id::SessionId;
use ktau_common::protocol::AttachState;
use ktau_common::task::Ids;
use ktau_core::os::job;
use rustix::event::{EventfdFlags, eventfd};

use super::control_page::{ControlPage, Finder};

/// This many of a session's processes must be stuck before its others are held up.
const THREADS_PER_SESSION: usize = 8;

pub struct Job {
    /// Of a living thread of the process.
    pub ids: Ids,
    /// The serial number of the program that the process ran when the job was made.
    pub program: u64,
    pub reads_rank: bool,
    pub action: Action,
}

pub enum Action {
    Nothing,
    FindControlPage,
    Wake(ControlPage, AttachState),
    /// If the process has the attach state of the session with this token.
    MakeDormant {
        token: u32,
    },
}

pub struct Finding {
    pub ids: Ids,
    pub program: u64,
    /// If the environment was read.
    pub rank: Option<Option<u32>>,
    pub outcome: Outcome,
}

pub enum Outcome {
    Nothing,
    ControlPage(ControlPage),
    /// Somebody else wrote to the control page first.
    Overtaken,
    Dormant,
    Failed(io::Error),
}

impl Job {
    pub fn run(
        self,
        read_rank: impl FnOnce(Ids) -> Option<Option<u32>>,
        find: impl FnOnce(Ids) -> io::Result<Option<ControlPage>>,
    ) -> Finding {
        let Self { ids, program, reads_rank, action } = self;
        let rank = reads_rank.then(|| read_rank(ids)).flatten();
        let outcome = match action {
            Action::Nothing => Ok(Outcome::Nothing),
            Action::FindControlPage => {
                find(ids).map(|page| page.map_or(Outcome::Nothing, Outcome::ControlPage))
            }
            Action::Wake(page, state) => page
                .wake(state, ids)
                .map(|is_written| if is_written { Outcome::Nothing } else { Outcome::Overtaken }),
            Action::MakeDormant { token } => {
                if let Ok(Some(page)) = find(ids)
                    && page.state.token() == token
                {
                    // It fails if the process has ended.
                    let _ = page.replace(AttachState::DORMANT);
                }
                Ok(Outcome::Dormant)
            }
        };
        Finding { ids, program, rank, outcome: outcome.unwrap_or_else(Outcome::Failed) }
    }
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
}

struct Shared {
    /// Only of the sessions that have a thread at work.
    queues: Mutex<HashMap<SessionId, Queue>>,
    finder: Finder,
    findings: Sender<Finding>,
    wakeup: OwnedFd,
}

pub struct Inspector {
    shared: Arc<Shared>,
    findings: Receiver<Finding>,
}

impl Inspector {
    pub fn new() -> io::Result<Self> {
        let (sender, findings) = mpsc::channel();
        let shared = Shared {
            queues: Mutex::default(),
            finder: Finder::default(),
            findings: sender,
            wakeup: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        };
        Ok(Self { shared: Arc::new(shared), findings })
    }

    pub fn wakeup_fd(&self) -> io::Result<OwnedFd> {
        self.shared.wakeup.try_clone()
    }

    pub fn submit(&self, session: SessionId, job: Job) {
        let mut queues = self.shared.queues();
        let queue = queues.entry(session).or_default();
        queue.jobs.push_back(job);
        if queue.threads == THREADS_PER_SESSION {
            return;
        }
        let shared = Arc::clone(&self.shared);
        let thread = std::thread::Builder::new().name("ktaud-inspect".to_owned());
        match thread.spawn(move || shared.work(session)) {
            Ok(_) => queue.threads += 1,
            Err(error) if queue.threads == 0 => {
                for Job { ids, program, .. } in std::mem::take(&mut queue.jobs) {
                    let error = io::Error::other(format!("ktaud cannot start a thread: {error}"));
                    let outcome = Outcome::Failed(error);
                    self.shared.report(Finding { ids, program, rank: None, outcome });
                }
                queues.remove(&session);
            }
            Err(_) => {}
        }
    }

    pub fn next_finding(&self) -> Option<Finding> {
        self.findings.try_recv().ok()
    }
}

impl Shared {
    fn queues(&self) -> MutexGuard<'_, HashMap<SessionId, Queue>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, session: SessionId) {
        while let Some(job) = self.next_job(session) {
            self.report(job.run(read_rank, |ids| self.finder.find(ids)));
        }
    }

    /// After `None`, the calling thread no longer counts as the session's.
    fn next_job(&self, session: SessionId) -> Option<Job> {
        let mut queues = self.queues();
        let queue = queues.get_mut(&session)?;
        let job = queue.jobs.pop_front();
        if job.is_none() {
            queue.threads -= 1;
            if queue.threads == 0 {
                queues.remove(&session);
            }
        }
        job
    }

    fn report(&self, finding: Finding) {
        let _ = self.findings.send(finding);
        let _ = rustix::io::write(&self.wakeup, &1_u64.to_ne_bytes());
    }
}

fn read_rank(ids: Ids) -> Option<Option<u32>> {
    let environment = procfs::process::Process::new(ids.tid as i32).ok()?.environ().ok()?;
    Some(job::rank(|name| Some(environment.get(OsStr::new(name))?.to_str()?.to_owned())))
}
