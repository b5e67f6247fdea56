//! A process that profiles its own wall time into `PROFILEDIR`, as programs linked with TAU do.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ktau_common::protocol::{Ticket, Welcome};
use ktau_core::clock::{Source, kernel_ns};
use ktau_core::cost::Cost;
use ktau_core::engine::{Harvest, Loss, used_bytes};
use ktau_core::output::{self, Existing};
use ktau_core::profile::{Profile, Run, Thread};
use ktau_core::roster::{self, Place, Roster, THREADS_FOLDED};
use ktau_core::tau::TauOptions;
use ktau_core::tree::TreeBuilder;
use ktau_core::{job, text};

use crate::beacon::BEACON;
use crate::memory::{self, Memory, Registration};
use crate::sys::{self, SignalsBlocked};
use crate::{door, process};

struct Settings {
    directory: PathBuf,
    run: Run,
    rank: Option<u32>,
    source: Source,
    started_ns: u64,
    standard_error: Option<(u64, u64)>,
    /// In memory that forked children share, so that each takes another number.
    processes: &'static AtomicU32,
}

/// The threads that have ended.
#[derive(Default)]
struct Retired {
    lineage: u32,
    roster: Roster,
    warnings: BTreeSet<String>,
}

struct UnderMappingLock(UnsafeCell<Option<Retired>>);
// SAFETY: it is used only while `BEACON.mapping` is held.
unsafe impl Sync for UnderMappingLock {}

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static RETIRED: UnderMappingLock = UnderMappingLock(UnsafeCell::new(None));
static NOT_RECORDED: AtomicU64 = AtomicU64::new(0);

/// Reads the environment, once at start-up.
pub fn configure() -> Option<Ticket> {
    // The daemon that launched the process may be writing to the same directory.
    let directory = door::variable(c"PROFILEDIR").filter(|_| door::named().is_none())?;
    let directory = if directory.is_empty() { c"." } else { directory };
    let variable = |name: &str| std::env::var(name).ok();
    let started_unix_ns = kernel_ns(libc::CLOCK_REALTIME);
    let id = variable("KTAU_RUN_ID").or_else(|| job::id(variable));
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
    let settings = Settings {
        directory: std::path::absolute(OsStr::from_bytes(directory.to_bytes())).ok()?,
        run: Run {
            id: id.unwrap_or_else(|| format!("{started_unix_ns:x}-{}", sys::getpid())),
            host: kernel("hostname"),
            kernel_release: kernel("osrelease"),
            command: command(),
            started_unix_ns,
            finished: true,
            ..Run::default()
        },
        rank: job::rank(variable),
        source: Source::detect(),
        started_ns: kernel_ns(libc::CLOCK_MONOTONIC),
        standard_error: standard_error(),
        processes,
    };
    SETTINGS.set(settings).ok().map(|()| Ticket::LOCAL)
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
        NOT_RECORDED.fetch_add(1, Relaxed);
        return None;
    };
    // SAFETY: it takes no arguments.
    let tid = unsafe { sys::call(libc::SYS_gettid, []) }.unwrap_or(0);
    memory.registration().tid.store(tid as u32, Relaxed);
    memory.registration().started_ns.store(kernel_ns(libc::CLOCK_MONOTONIC), Relaxed);
    Some((memory, Welcome { clock: SETTINGS.get()?.source as u32, ..Welcome::default() }))
}

/// Keeps the profile of a thread that is ending. Hold `BEACON.mapping`.
pub fn retire(registration: &Registration) {
    if let Some(settings) = SETTINGS.get() {
        // SAFETY: the caller holds the lock.
        let retired = unsafe { retired() };
        let (place, thread) = harvest(settings, registration, &mut retired.warnings);
        retired.roster.add(place, thread, 0);
    }
}

/// # Safety
///
/// `BEACON.mapping` must be held while the result is used.
unsafe fn retired() -> &'static mut Retired {
    // SAFETY: the caller holds the lock.
    let retired = unsafe { &mut *RETIRED.0.get() };
    if retired.as_ref().is_some_and(|retired| retired.lineage != process::lineage()) {
        // The parent's, which the fork may have caught half changed.
        std::mem::forget(retired.take());
    }
    retired.get_or_insert_with(|| Retired { lineage: process::lineage(), ..Retired::default() })
}

fn harvest(
    settings: &Settings,
    registration: &Registration,
    warnings: &mut BTreeSet<String>,
) -> (Place, Thread) {
    let copy = |len: usize| {
        let mut bytes = vec![0_u8; len.min(registration.len())];
        // SAFETY: the lock keeps the mapping in place. Its thread may be writing, which the
        // reader is made for.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(registration.arena(), bytes.len()) };
        bytes
    };
    let started_ns = registration.started_ns.load(Relaxed);
    let since_ns = started_ns.saturating_sub(settings.started_ns);
    let since = (since_ns, settings.run.started_unix_ns + since_ns);
    let mut harvest = Harvest::read(&copy(used_bytes(&copy(4096))), since, |_| None);
    harvest.close(&Cost::of_user_ns(kernel_ns(libc::CLOCK_MONOTONIC).saturating_sub(started_ns)));
    let mut tree = TreeBuilder::default();
    harvest.add_to(&mut tree, 0);
    let tid = registration.tid.load(Relaxed);
    let name = std::fs::read(format!("/proc/self/task/{tid}/comm")).unwrap_or_default();
    let mut thread = Thread {
        rank: settings.rank,
        pid: sys::getpid(),
        tid,
        name: text::from_bytes(name.trim_ascii_end()),
        ktau_ns: harvest.own_work.wall_ns(),
        tree: tree.finish(),
        ..Thread::default()
    };
    roster::add_counts(&mut thread.losses, harvest.losses);
    warnings.extend(harvest.warnings);
    ((0, started_ns), thread)
}

/// Writes the process's files, at exit.
pub fn write() {
    let Some(settings) = SETTINGS.get().filter(|_| BEACON.pid.load(Relaxed) == sys::getpid())
    else {
        return;
    };
    let blocked = SignalsBlocked::new();
    let locked = BEACON.mapping.lock();
    // SAFETY: the lock is held.
    let retired = unsafe { retired() };
    let live = memory::registrations()
        .map(|thread| harvest(settings, thread, &mut retired.warnings))
        .collect();
    let mut profile = Profile {
        run: settings.run.clone(),
        warnings: retired.warnings.iter().cloned().collect(),
        threads: retired.roster.threads(live, true),
        ..Profile::default()
    };
    let losses = [
        (THREADS_FOLDED, retired.roster.folded()),
        ("threads_not_recorded", NOT_RECORDED.load(Relaxed)),
    ];
    drop((locked, blocked));

    profile.run.duration_ns = kernel_ns(libc::CLOCK_MONOTONIC).saturating_sub(settings.started_ns);
    roster::add_counts(
        &mut profile.losses,
        losses.into_iter().chain(Loss::ALL.map(|(_, name)| (name, 0))),
    );
    let number =
        if process::lineage() == 1 { 0 } else { settings.processes.fetch_add(1, Relaxed) + 1 };
    for thread in &mut profile.threads {
        (thread.node, thread.context) = settings.rank.map_or((number, 0), |rank| (rank, number));
        roster::add_counts(&mut profile.losses, thread.losses.clone());
    }
    let collector = format!("{}-{}", profile.run.host, sys::getpid());
    let written = output::prepare(&settings.directory, &profile.run.id, Existing::Overwrite)
        .and_then(|()| output::write_record(&settings.directory, &collector, &profile))
        .and_then(|()| output::write_tau(&settings.directory, &profile, &TauOptions::default()));
    // A whole lost profile is worth the one line that is ever printed, unless the program has put
    // a file of its own in the place of standard error.
    if let Err(error) = written
        && settings.standard_error.is_some_and(|file| Some(file) == standard_error())
    {
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("ktau: {error}\n").as_bytes(),
        );
    }
}
