//! A process that profiles its own wall time into `PROFILEDIR`, as programs linked with TAU do.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use ktau_common::protocol::{AttachState, RegisterReply};
use ktau_core::format::output::{self, Existing};
use ktau_core::format::record;
use ktau_core::format::tau::TauOptions;
use ktau_core::model::profile::{Profile, Run, Thread};
use ktau_core::os::clock::{Source, kernel_ns};
use ktau_core::os::job;
use ktau_core::text;

use super::{collection, discovery};
use crate::config::settings;
use crate::process::control_page::CONTROL_PAGE;
use crate::process::memory::ThreadMemory;
use crate::process::{self, spares, standard_error};
use crate::sys::{self, environment};

const DEFAULT_DIRECTORY: &str = "ktau-out";

struct Session {
    directory: PathBuf,
    writes_at_exit: bool,
    /// It was started by another process of the run, with which it shares no memory.
    joins_run: bool,
    /// The run has the id of a job, which every process under its launcher arrives at.
    is_of_job: bool,
    run_id: CString,
    run: Run,
    rank: Option<u32>,
    source: Source,
    standard_error: Option<(u64, u64)>,
    /// In memory that forked children share, so that each takes another number.
    processes: &'static AtomicU32,
}

static SESSION: OnceLock<Session> = OnceLock::new();
/// A lineage in the upper half, and the number of that process in the lower.
static NUMBER: AtomicU64 = AtomicU64::new(1 << 32);
/// The rank that the program has given itself, plus one.
static CHOSEN_RANK: AtomicU32 = AtomicU32::new(0);
static HAS_DUMPED: AtomicBool = AtomicBool::new(false);

/// Starts recording if the environment asks for it, once at start-up.
pub fn configure() -> Option<AttachState> {
    // The daemon that launched the process may be writing to the same directory.
    let directory = environment::parse("PROFILEDIR", |value| {
        Some(PathBuf::from(OsStr::from_bytes(if value.is_empty() { b"." } else { value })))
    });
    let directory = directory.filter(|_| discovery::named().is_none());
    (directory.is_some() || settings::get().printed_calls > 0)
        .then(|| start(directory.as_deref()))?
}

/// Without a directory, nothing is written unless the program asks.
pub fn start(directory: Option<&Path>) -> Option<AttachState> {
    if process::is_sandboxed() {
        return None;
    }
    let variable = |name: &str| std::env::var(name).ok();
    let started_unix_ns = kernel_ns(libc::CLOCK_REALTIME);
    let parents_id = variable("KTAU_PARENT_RUN");
    let joins_run = parents_id.is_some();
    let id = parents_id.or_else(|| variable(job::ID_VARIABLE)).or_else(job::id_of_this_process);
    let is_of_job = id.is_some() && !joins_run;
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
    let session = Session {
        directory: std::path::absolute(directory.unwrap_or(Path::new(DEFAULT_DIRECTORY))).ok()?,
        writes_at_exit: directory.is_some(),
        joins_run,
        is_of_job,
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
        standard_error: standard_error_file(),
        processes,
    };
    collection::set_start(kernel_ns(libc::CLOCK_MONOTONIC), started_unix_ns);
    SESSION.get_or_init(|| session);
    Some(AttachState::LOCAL)
}

/// The file behind descriptor 2.
fn standard_error_file() -> Option<(u64, u64)> {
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
pub fn register_thread() -> Option<(ThreadMemory, RegisterReply)> {
    let spare = spares::take(AttachState::LOCAL).map(|(memory, _)| memory);
    let Some(memory) = spare.or_else(|| ThreadMemory::new(None)) else {
        collection::count_missing_thread();
        return None;
    };
    // SAFETY: it takes no arguments.
    let tid = unsafe { sys::call(libc::SYS_gettid, []) }.unwrap_or(0);
    memory.arena.thread_entry().tid.store(tid as u32, Relaxed);
    Some((
        memory,
        RegisterReply { clock: SESSION.get()?.source as u32, ..RegisterReply::default() },
    ))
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
    SESSION.get().filter(|_| CONTROL_PAGE.pid.load(Relaxed) == sys::getpid())
}

pub fn dump() -> io::Result<()> {
    let session = own_session().ok_or(io::ErrorKind::Unsupported)?;
    session.write(false)
}

/// Writes the process's files, at exit.
pub fn write() {
    // A whole lost profile is worth the one line that is ever printed unasked, unless the program
    // has put a file of its own in the place of standard error.
    if let Some(session) = own_session().filter(|session| session.writes_at_exit)
        && let Err(error) = session.write(true)
        && session.standard_error.is_some_and(|file| Some(file) == standard_error_file())
    {
        standard_error::print_warning(&error.to_string());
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

    fn write(&self, finished: bool) -> io::Result<()> {
        let mut profile = collection::profile(None);
        profile.run = Run {
            duration_ns: collection::since_start(kernel_ns(libc::CLOCK_MONOTONIC)).0,
            counters: profile.run.counters,
            finished,
            ..self.run.clone()
        };
        let of_mpi = profile.threads.iter().find_map(Thread::mpi_world).map(|(rank, _)| rank);
        let rank = of_mpi.or(self.rank).or(CHOSEN_RANK.load(Relaxed).checked_sub(1));
        let (pid, number) = (sys::getpid(), self.process_number());
        for thread in &mut profile.threads {
            (thread.rank, thread.pid) = (rank, pid);
            (thread.node, thread.context) = rank.map_or((number, 0), |rank| (rank, number));
        }
        let options =
            TauOptions { callpath_depth: settings::get().callpath_depth, ..TauOptions::default() };
        let is_empty = finished && !HAS_DUMPED.load(Relaxed) && !has_records(&profile);
        HAS_DUMPED.store(true, Relaxed);
        if is_empty && self.is_of_job {
            // A rank's wrapper has the rank's number too, and its files must not pass for the
            // rank's.
            profile.run.id = job::own_id(profile.run.started_unix_ns, pid);
        }
        let existing = if is_empty { Existing::Refuse } else { Existing::Overwrite };
        check_file_size_limit(&profile)?;
        let written = sys::without_write_signals(|| {
            output::prepare(&self.directory, &profile.run.id, existing)?;
            output::write_record(
                &self.directory,
                &format!("{}-{pid}", profile.run.host),
                &profile,
            )?;
            output::write_tau(&self.directory, &profile, &options)
        });
        match written {
            // It is a shell or a launcher that has the library preloaded, and the files are wanted.
            Err(output::Error::Occupied { .. } | output::Error::TakenOver { .. }) if is_empty => {
                Ok(())
            }
            written => written.map_err(io::Error::other),
        }
    }
}

fn has_records(profile: &Profile) -> bool {
    let has_any = |thread: &Thread| thread.tree.nodes.len() > 1 || !thread.user_events.is_empty();
    profile.threads.iter().any(has_any)
}

/// An earlier run's files are removed before the new ones are written, so this has to come first.
fn check_file_size_limit(profile: &Profile) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    if limit.rlim_cur != libc::RLIM_INFINITY
        && let needed = record::encode(profile).len() as u64
        && needed > limit.rlim_cur
    {
        let why = format!(
            "the profile is not written: it takes {needed} bytes, and the limit on file size is {}. \
             Raise `ulimit -f`",
            limit.rlim_cur
        );
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(())
}
