//! Reads the process's own threads, for snapshots and for the files that it writes itself.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ktau_common::protocol::AttachState;
use ktau_core::driver::ThreadBuilder;
use ktau_core::engine::{ArenaSnapshot, EngineLoss, used_bytes};
use ktau_core::model::annotations;
use ktau_core::model::cost::Cost;
use ktau_core::model::event::{Cause, Event, EventId, EventTable};
use ktau_core::model::finished_threads::{FinishedThreads, Place};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Profile, Thread};
use ktau_core::os::clock::kernel_ns;
use ktau_core::{Key, text};

use crate::process::control_page::{self, CONTROL_PAGE};
use crate::process::status::Status;
use crate::process::threads::{self, ThreadEntry};
use crate::process::{self, controls};
use crate::sys::SignalsBlocked;

#[derive(Default)]
struct Collection {
    lineage: u32,
    ended: FinishedThreads,
    events: EventTable,
    warnings: BTreeSet<String>,
    /// The fork may have caught it half changed, so it is never dropped. A leak checker finds it
    /// here.
    _of_parent: Option<&'static Collection>,
}

struct UnderLock(UnsafeCell<Option<Collection>>);
// SAFETY: it is used only while `CONTROL_PAGE.collecting` is held.
unsafe impl Sync for UnderLock {}

static COLLECTION: UnderLock = UnderLock(UnsafeCell::new(None));
/// Under a daemon, reading a thread at its end is work that few programs need.
static KEEPS_ENDED: AtomicBool = AtomicBool::new(false);
static START: OnceLock<(u64, u64)> = OnceLock::new();
static MISSING: AtomicU64 = AtomicU64::new(0);

pub fn keep_ended_threads() {
    KEEPS_ENDED.store(true, Relaxed);
}

pub fn count_missing_thread() {
    MISSING.fetch_add(1, Relaxed);
}

/// Says when the run began, on `CLOCK_MONOTONIC` and as a Unix time.
pub fn set_start(started_ns: u64, started_unix_ns: u64) {
    START.get_or_init(|| (started_ns, started_unix_ns));
}

/// A time on `CLOCK_MONOTONIC`, as one since the start of the run and as a Unix time.
pub fn since_start(time_ns: u64) -> (u64, u64) {
    let (started_ns, started_unix_ns) = START.get().copied().unwrap_or_default();
    let since_ns = time_ns.saturating_sub(started_ns);
    (since_ns, started_unix_ns + since_ns)
}

/// Keeps the profile of a thread that stops recording. Then `release` must get rid of its entry,
/// under the same lock, so that no reader finds the thread twice. Block signals first.
pub fn retire<T>(
    thread_entry: &ThreadEntry,
    attach_state: AttachState,
    release: impl FnOnce() -> T,
) -> T {
    with_collection(|collection| {
        if attach_state.is_from_daemon() && !KEEPS_ENDED.load(Relaxed) {
            count_missing_thread();
        } else {
            let (place, thread) = collection.read(thread_entry, attach_state);
            collection.ended.add(place, thread, 0);
        }
        release()
    })
}

pub fn forget_ended_threads() {
    locked(|collection| collection.ended = FinishedThreads::default());
    MISSING.store(0, Relaxed);
}

/// The threads, events, warnings and losses of one thread, or of all.
pub fn profile(only: Option<&ThreadEntry>) -> Profile {
    let attach_state = control_page::attach_state();
    let profile = locked(|collection| {
        let chosen = |thread: &&ThreadEntry| only.is_none_or(|only| std::ptr::eq(only, *thread));
        let live = threads::entries().filter(chosen);
        let live = live.map(|thread| collection.read(thread, attach_state)).collect();
        let ended = if only.is_some() { &FinishedThreads::default() } else { &collection.ended };
        let mut profile = Profile {
            warnings: collection.warnings.iter().cloned().collect(),
            events: collection.events.clone(),
            threads: ended.threads(live, true),
            ..Profile::default()
        };
        profile.losses.add(Loss::ThreadsFolded, ended.folded());
        profile
    });
    let mut profile = profile.unwrap_or_default();
    let missing = if only.is_some() { 0 } else { MISSING.load(Relaxed) };
    profile.losses.extend(EngineLoss::ALL.map(|(_, loss)| (loss, 0)));
    profile.losses.add(Loss::ThreadsNotRecorded, missing);
    let peak_kib = only.is_none().then(|| Status::of_process().number("VmHWM")).flatten();
    for thread in &mut profile.threads {
        profile.losses += &thread.losses;
        thread.peak_rss_bytes = peak_kib.map(|kib| kib * 1024);
    }
    profile.run.counters = annotations::allocation_counters_in(&profile.events).collect();
    profile
}

/// The kernel's routines are known here by number alone. ktaud has their names.
pub fn intern(events: &mut EventTable, key: Key) -> Option<EventId> {
    let numbered = || Event::new(key, key.id().to_string(), Cause::Unnamed);
    Some(events.intern(annotations::allocation_event(key).or_else(numbered)?))
}

/// `None` where a seccomp filter forbids taking the lock.
fn locked<T>(work: impl FnOnce(&mut Collection) -> T) -> Option<T> {
    (!process::is_sandboxed()).then(|| {
        let _blocked = SignalsBlocked::new();
        with_collection(work)
    })
}

fn with_collection<T>(work: impl FnOnce(&mut Collection) -> T) -> T {
    let _locked = CONTROL_PAGE.collecting.lock();
    // SAFETY: the lock is held.
    let collection = unsafe { &mut *COLLECTION.0.get() };
    let parents = collection.take_if(|collection| collection.lineage != process::lineage());
    work(collection.get_or_insert_with(|| Collection {
        lineage: process::lineage(),
        _of_parent: parents.map(|parents| &*Box::leak(Box::new(parents))),
        ..Collection::default()
    }))
}

impl Collection {
    fn read(&mut self, thread_entry: &ThreadEntry, attach_state: AttachState) -> (Place, Thread) {
        let copy = |len| thread_entry.copy_arena(len);
        let started_ns = thread_entry.started_ns.load(Relaxed);
        // A thread that has yet to obey a reset has reached no boundary since.
        let is_current = thread_entry.resets.load(Relaxed) == controls::resets();
        let bytes = if is_current { copy(used_bytes(&copy(4096))) } else { Vec::new() };
        let mut snapshot = ArenaSnapshot::read(&bytes, since_start(started_ns), |key| {
            intern(&mut self.events, key)
        });
        let mut thread = Thread::default();
        // Under a daemon, how the time since the last boundary divides is not known here.
        if !attach_state.is_from_daemon() {
            if is_current {
                let wall_ns = kernel_ns(libc::CLOCK_MONOTONIC).saturating_sub(started_ns);
                snapshot.close(&Cost::of_user_ns(wall_ns));
            }
            thread.tid = thread_entry.tid.load(Relaxed);
            let name = std::fs::read(format!("/proc/self/task/{}/comm", thread.tid));
            thread.name = text::from_bytes(name.unwrap_or_default().trim_ascii_end());
        }
        let mut builder = ThreadBuilder::default();
        builder.add(&snapshot, 0);
        self.warnings.extend(snapshot.warnings);
        ((0, started_ns), builder.finish(thread))
    }
}
