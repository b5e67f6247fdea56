//! A process that profiles its own wall time into `PROFILEDIR`, as programs linked with TAU do.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ktau_common::protocol::{Ticket, Welcome};
use ktau_core::clock::{Source, kernel_ns};
use ktau_core::output::{self, Existing};
use ktau_core::profile::Run;
use ktau_core::tau::TauOptions;
use ktau_core::{job, text};

use crate::beacon::BEACON;
use crate::memory::Memory;
use crate::{collection, door, live, process, settings, sys};

const DEFAULT_DIRECTORY: &CStr = c"ktau-out";

struct Session {
    directory: PathBuf,
    writes_at_exit: bool,
    /// It was started by another process of the run, with which it shares no memory.
    joins_run: bool,
    run_id: CString,
    run: Run,
    rank: Option<u32>,
    source: Source,
    started_ns: u64,
    standard_error: Option<(u64, u64)>,
    /// In memory that forked children share, so that each takes another number.
    processes: &'static AtomicU32,
}

static SESSION: OnceLock<Session> = OnceLock::new();
/// A lineage in the upper half, and the number of that process in the lower.
static NUMBER: AtomicU64 = AtomicU64::new(1 << 32);
/// The rank that the program has given itself, plus one.
static CHOSEN_RANK: AtomicU32 = AtomicU32::new(0);

/// Starts recording if the environment asks for it, once at start-up.
pub fn configure() -> Option<Ticket> {
    // The daemon that launched the process may be writing to the same directory.
    let directory = door::variable(c"PROFILEDIR").filter(|_| door::named().is_none());
    let directory = directory.map(|directory| if directory.is_empty() { c"." } else { directory });
    (directory.is_some() || settings::get().printed_calls > 0).then(|| start(directory))?
}

/// Without a directory, nothing is written unless the program asks.
pub fn start(directory: Option<&CStr>) -> Option<Ticket> {
    if process::is_sandboxed() {
        return None;
    }
    let variable = |name: &str| std::env::var(name).ok();
    let started_unix_ns = kernel_ns(libc::CLOCK_REALTIME);
    let parents_id = variable("KTAU_PARENT_RUN");
    let joins_run = parents_id.is_some();
    let id = parents_id.or_else(|| variable(job::ID_VARIABLE)).or_else(|| job::id(variable));
    let id = id.unwrap_or_else(|| job::own_id(started_unix_ns, sys::getpid()));
    let kernel = |name: &str| {
        let text = std::fs::read_to_string(format!("/proc/sys/kernel/{name}"));
        text.unwrap_or_default().trim().to_owned()
    };
    let flags = (libc::MAP_SHARED | libc::MAP_ANONYMOUS) as usize;
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the kernel chooses the place of the zeroed page, which is never unmapped.
    let processes = unsafe {
        &*(sys::call(libc::SYS_mmap, [0, 4096, protection, flags, usize::MAX])? as *const AtomicU32)
    };
    let path = OsStr::from_bytes(directory.unwrap_or(DEFAULT_DIRECTORY).to_bytes());
    let session = Session {
        directory: std::path::absolute(path).ok()?,
        writes_at_exit: directory.is_some(),
        joins_run,
        run_id: CString::new(id.clone()).ok()?,
        run: Run {
            id,
            host: kernel("hostname"),
            kernel_release: kernel("osrelease"),
            command: command(),
            started_unix_ns,
            ..Run::default()
        },
        rank: job::rank(variable),
        source: Source::detect(),
        started_ns: kernel_ns(libc::CLOCK_MONOTONIC),
        standard_error: standard_error(),
        processes,
    };
    SESSION.get_or_init(|| session);
    Some(Ticket::LOCAL)
}

/// The file behind descriptor 2.
fn standard_error() -> Option<(u64, u64)> {
    std::fs::metadata("/proc/self/fd/2").ok().map(|file| (file.dev(), file.ino()))
}

fn command() -> Vec<String> {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    line.strip_suffix(b"\0")
        .unwrap_or(&line)
        .split(|&byte| byte == 0)
        .map(text::from_bytes)
        .collect()
}

/// What a daemon would have told the thread.
pub fn welcome(memory: Option<Memory>) -> Option<(Memory, Welcome)> {
    let Some(memory) = memory else {
        collection::count_missing_thread();
        return None;
    };
    // SAFETY: it takes no arguments.
    let tid = unsafe { sys::call(libc::SYS_gettid, []) }.unwrap_or(0);
    memory.registration().tid.store(tid as u32, Relaxed);
    Some((memory, Welcome { clock: SESSION.get()?.source as u32, ..Welcome::default() }))
}

/// A time on `CLOCK_MONOTONIC`, as one since the start of the run and as a Unix time.
pub fn since(time_ns: u64) -> (u64, u64) {
    let start = SESSION.get().map(|session| (session.started_ns, session.run.started_unix_ns));
    let (started_ns, started_unix_ns) = start.unwrap_or_default();
    let since_ns = time_ns.saturating_sub(started_ns);
    (since_ns, started_unix_ns + since_ns)
}

/// The id of the run, if the process will write its own files at exit.
pub fn run_id() -> Option<&'static CStr> {
    SESSION.get().filter(|session| session.writes_at_exit).map(|session| &*session.run_id)
}

/// Sets the N of the process's files, where the environment gives no rank.
pub fn set_rank(rank: u32) {
    CHOSEN_RANK.store(rank.saturating_add(1), Relaxed);
}

/// `None` in a child that shares or has copied this memory without recording.
fn own_session() -> Option<&'static Session> {
    SESSION.get().filter(|_| BEACON.pid.load(Relaxed) == sys::getpid())
}

pub fn dump() -> io::Result<()> {
    let session = own_session().ok_or(io::ErrorKind::Unsupported)?;
    session.write(false).map_err(io::Error::other)
}

/// Writes the process's files, at exit.
pub fn write() {
    // A whole lost profile is worth the one line that is ever printed unasked, unless the program
    // has put a file of its own in the place of standard error.
    if let Some(session) = own_session().filter(|session| session.writes_at_exit)
        && let Err(error) = session.write(true)
        && session.standard_error.is_some_and(|file| Some(file) == standard_error())
    {
        live::print_warning(&error.to_string());
    }
}

impl Session {
    /// 0 for the first process, and the same at every dump.
    fn process_number(&self) -> u32 {
        if self.joins_run {
            return sys::getpid();
        }
        let lineage = u64::from(process::lineage());
        let take = |known: u64| {
            let next = || u64::from(self.processes.fetch_add(1, Relaxed) + 1);
            (known >> 32 != lineage).then(|| lineage << 32 | next())
        };
        let _ = NUMBER.fetch_update(Relaxed, Relaxed, take);
        NUMBER.load(Relaxed) as u32
    }

    fn write(&self, finished: bool) -> Result<(), output::Error> {
        let mut profile = collection::profile(None);
        profile.run = Run {
            duration_ns: since(kernel_ns(libc::CLOCK_MONOTONIC)).0,
            counters: profile.run.counters,
            finished,
            ..self.run.clone()
        };
        let rank = self.rank.or(CHOSEN_RANK.load(Relaxed).checked_sub(1));
        let (pid, number) = (sys::getpid(), self.process_number());
        for thread in &mut profile.threads {
            (thread.rank, thread.pid) = (rank, pid);
            (thread.node, thread.context) = rank.map_or((number, 0), |rank| (rank, number));
        }
        let options =
            TauOptions { callpath_depth: settings::get().callpath_depth, ..TauOptions::default() };
        output::prepare(&self.directory, &profile.run.id, Existing::Overwrite)?;
        output::write_record(&self.directory, &format!("{}-{pid}", profile.run.host), &profile)?;
        output::write_tau(&self.directory, &profile, &options)
    }
}
