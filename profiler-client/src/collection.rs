//! Reads the process's own threads, for snapshots and for the files that it writes itself.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ktau_common::protocol::Ticket;
use ktau_core::annotations::{self, Annotations};
use ktau_core::clock::kernel_ns;
use ktau_core::cost::Cost;
use ktau_core::engine::{Harvest, Loss, used_bytes};
use ktau_core::event::{Cause, Event, EventId, EventTable};
use ktau_core::profile::{Profile, Thread};
use ktau_core::roster::{self, Place, Roster, THREADS_FOLDED, THREADS_NOT_RECORDED};
use ktau_core::tree::TreeBuilder;
use ktau_core::{Key, text};

use crate::beacon::{self, BEACON};
use crate::memory::{self, Registration};
use crate::sys::SignalsBlocked;
use crate::{control, local, process};

#[derive(Default)]
struct Collection {
    lineage: u32,
    ended: Roster,
    events: EventTable,
    warnings: BTreeSet<String>,
}

struct UnderLock(UnsafeCell<Option<Collection>>);
// SAFETY: it is used only while `BEACON.collecting` is held.
unsafe impl Sync for UnderLock {}

static COLLECTION: UnderLock = UnderLock(UnsafeCell::new(None));
/// Under a daemon, reading a thread at its end is work that few programs need.
static KEEPS_ENDED: AtomicBool = AtomicBool::new(false);
static MISSING: AtomicU64 = AtomicU64::new(0);

pub fn keep_ended_threads() {
    KEEPS_ENDED.store(true, Relaxed);
}

pub fn count_missing_thread() {
    MISSING.fetch_add(1, Relaxed);
}

/// Keeps the profile of a thread that is ending. Hold `BEACON.collecting`.
pub fn retire(registration: &Registration, ticket: Ticket) {
    if ticket.is_from_daemon() && !KEEPS_ENDED.load(Relaxed) {
        return count_missing_thread();
    }
    // SAFETY: the caller holds the lock.
    let collection = unsafe { collection() };
    let (place, thread) = collection.read(registration, ticket);
    collection.ended.add(place, thread, 0);
}

pub fn forget_ended_threads() {
    locked(|collection| collection.ended = Roster::default());
    MISSING.store(0, Relaxed);
}

/// The threads, events, warnings and losses of one thread, or of all.
pub fn profile(only: Option<&Registration>) -> Profile {
    let ticket = beacon::ticket();
    let profile = locked(|collection| {
        let chosen = |thread: &&Registration| only.is_none_or(|only| std::ptr::eq(only, *thread));
        let live = memory::registrations().filter(chosen);
        let live = live.map(|thread| collection.read(thread, ticket)).collect();
        let ended = if only.is_some() { &Roster::default() } else { &collection.ended };
        let mut profile = Profile {
            warnings: collection.warnings.iter().cloned().collect(),
            events: collection.events.clone(),
            threads: ended.threads(live, true),
            ..Profile::default()
        };
        roster::add_counts(&mut profile.losses, [(THREADS_FOLDED, ended.folded())]);
        profile
    });
    let mut profile = profile.unwrap_or_default();
    let missing = if only.is_some() { 0 } else { MISSING.load(Relaxed) };
    let zeros = Loss::ALL.map(|(_, name)| (name, 0));
    roster::add_counts(
        &mut profile.losses,
        zeros.into_iter().chain([(THREADS_NOT_RECORDED, missing)]),
    );
    for thread in &profile.threads {
        roster::add_counts(&mut profile.losses, thread.losses.clone());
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
        let _locked = BEACON.collecting.lock();
        // SAFETY: the lock is held.
        work(unsafe { collection() })
    })
}

/// # Safety
///
/// `BEACON.collecting` must be held while the result is used.
unsafe fn collection() -> &'static mut Collection {
    // SAFETY: the caller holds the lock.
    let collection = unsafe { &mut *COLLECTION.0.get() };
    if collection.as_ref().is_some_and(|collection| collection.lineage != process::lineage()) {
        // The parent's, which the fork may have caught half changed.
        std::mem::forget(collection.take());
    }
    collection
        .get_or_insert_with(|| Collection { lineage: process::lineage(), ..Collection::default() })
}

impl Collection {
    fn read(&mut self, registration: &Registration, ticket: Ticket) -> (Place, Thread) {
        let copy = |len: usize| {
            let mut bytes = vec![0_u8; len];
            let _locked = BEACON.mapping.lock();
            if registration.arena().is_null() {
                return Vec::new();
            }
            bytes.truncate(registration.len());
            // SAFETY: the lock keeps the mapping in place. Its thread may be writing, which the
            // reader is made for.
            unsafe {
                bytes.as_mut_ptr().copy_from_nonoverlapping(registration.arena(), bytes.len())
            };
            bytes
        };
        let started_ns = registration.started_ns.load(Relaxed);
        // A thread that has yet to obey a reset has reached no boundary since.
        let is_current = registration.resets.load(Relaxed) == control::resets();
        let bytes = if is_current { copy(used_bytes(&copy(4096))) } else { Vec::new() };
        let mut harvest =
            Harvest::read(&bytes, local::since(started_ns), |key| intern(&mut self.events, key));
        let mut thread = Thread::default();
        // Under a daemon, how the time since the last boundary divides is not known here.
        if !ticket.is_from_daemon() {
            if is_current {
                let wall_ns = kernel_ns(libc::CLOCK_MONOTONIC).saturating_sub(started_ns);
                harvest.close(&Cost::of_user_ns(wall_ns));
            }
            thread.tid = registration.tid.load(Relaxed);
            let name = std::fs::read(format!("/proc/self/task/{}/comm", thread.tid));
            thread.name = text::from_bytes(name.unwrap_or_default().trim_ascii_end());
        }
        let (mut tree, mut annotations) = (TreeBuilder::default(), Annotations::default());
        harvest.add_to(&mut tree, 0);
        harvest.annotate(&mut annotations);
        (thread.tree, thread.ktau_ns) = (tree.finish(), harvest.own_work.wall_ns());
        roster::add_counts(&mut thread.losses, harvest.losses);
        self.warnings.extend(harvest.warnings);
        ((0, started_ns), annotations.given_to(thread))
    }
}
