//! Turns what the tracer reports of one session into a [`Profile`].
//!
//! A ledger runs on a thread of its own, with the credentials of the user whom the output is for.
//! So a large call tree or a slow disk never keeps the tracer from a waiting client, and what
//! clients wrote is read without privileges.

mod account;
pub mod allowance;
mod arena;
mod names;
mod probed;
pub mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use ktau_common::accounting::Repair;
use ktau_common::message::Streamed;
use ktau_common::slot::Reading;
use ktau_common::task::Handle;
use ktau_core::Key;
use ktau_core::engine::{Harvest, Loss};
use ktau_core::event::Cause;
use ktau_core::losses::{PROBES_PLACED_LATE, WARNINGS_DROPPED};
use ktau_core::profile::{Profile, Run, Thread};
use ktau_core::roster::{self, Place, Roster, THREADS_FOLDED, THREADS_NOT_RECORDED};

use self::account::Account;
use self::allowance::{Allowance, Charge};
use self::names::Names;
use self::probed::Probed;
use crate::probes::catalog::SharedCatalog;

const MAX_WARNINGS: usize = 1000;

/// The part of a thread's life that it spent in one slot.
#[derive(Clone, Default)]
pub struct Stretch {
    /// On the kernel's clock.
    pub since_ns: u64,
    /// Without `own_ns`, which the client spent talking to the daemon.
    pub wall_ns: u64,
    pub own_ns: u64,
    pub events: Vec<(Key, Reading)>,
    /// The memory in which the client kept its call tree meanwhile.
    pub arena: Option<Arc<File>>,
}

impl Stretch {
    /// Extends the one stretch that stands for all of a thread's so far.
    fn add_to_life<'a>(&self, life: &'a mut Option<Self>) -> &'a Self {
        let life = life.get_or_insert_with(|| Self { since_ns: self.since_ns, ..Self::default() });
        life.wall_ns = life.wall_ns.saturating_add(self.wall_ns).saturating_add(self.own_ns);
        life.events.extend(&self.events);
        life
    }

    fn end_ns(&self) -> u64 {
        self.since_ns + self.wall_ns + self.own_ns
    }
}

/// A thread as it is now, or was at its end.
pub struct Sighting {
    pub handle: Handle,
    pub place: Place,
    /// All but its costs.
    pub thread: Thread,
    pub stretch: Stretch,
}

/// Why a profile is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Periodic,
    Requested,
    /// For `ktau top`, and not to be written.
    Live,
    Final,
}

pub struct Snapshot {
    pub occasion: Occasion,
    /// Lets the tracer count the snapshots that are waiting.
    pub unread: Arc<()>,
    pub live: Vec<Sighting>,
    pub duration_ns: u64,
    pub steal_ns: Option<u64>,
    /// The totals so far of losses that belong to no one thread.
    pub losses: Vec<(&'static str, u64)>,
}

/// Records of the stream, in each thread's order.
pub struct Batch {
    pub records: Vec<Streamed>,
    pub _charge: Charge,
}

pub enum Entry {
    /// Comes before the first record of a thread's stream. Its last comes before its end.
    Streaming {
        handle: Handle,
        started_ns: u64,
    },
    Stream(Batch),
    /// The memory in which a thread's client keeps the nodes that it announces from now on.
    Announcing(Handle, Arc<File>),
    Trace(trace::Note),
    Losses(&'static str, u64),
    /// A child process starts with all that its parent thread had.
    Inherited {
        child: Handle,
        parent: Handle,
    },
    Moved(Handle, Stretch),
    Ended(Box<Sighting>),
    Culprit(u32, Cause),
    Warning(String),
    Snapshot(Snapshot),
    /// Pays for the entry before it, until that has been read.
    Postage {
        _charge: Charge,
    },
}

pub struct Ledger {
    run: Run,
    /// The start of the run on the kernel's clock.
    started_ns: u64,
    ranks_elsewhere: bool,
    names: Names,
    accounts: HashMap<Handle, Account>,
    probed: Option<Probed>,
    trace: Option<trace::Trace>,
    finished: Roster,
    /// For the accounts and the finished threads.
    charge: Charge,
    findings: Findings,
}

/// Losses and warnings that are no one thread's.
#[derive(Clone, Default)]
struct Findings {
    losses: BTreeMap<String, u64>,
    warnings: BTreeSet<String>,
}

impl Findings {
    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.insert(warning);
        } else if !self.warnings.contains(&warning) {
            roster::add_counts(&mut self.losses, [(WARNINGS_DROPPED, 1)]);
        }
    }
}

impl Ledger {
    /// `ranks_elsewhere` says that other collectors write ranks of the same job.
    pub fn new(run: Run, started_ns: u64, ranks_elsewhere: bool) -> Self {
        let known = (Repair::ALL.map(|(_, name)| name).into_iter())
            .chain(Loss::ALL.map(|(_, name)| name))
            .chain([Harvest::DAMAGED, WARNINGS_DROPPED, THREADS_NOT_RECORDED]);
        let losses = known.map(|name| (name.to_owned(), 0)).collect();
        let mut names = Names::new(run.measured);
        names.counters = run.counters.iter().cloned().map(Some).collect();
        Self {
            names,
            run,
            started_ns,
            ranks_elsewhere,
            accounts: HashMap::new(),
            probed: None,
            trace: None,
            finished: Roster::default(),
            charge: Charge::default(),
            findings: Findings { losses, warnings: BTreeSet::new() },
        }
    }

    /// `includes` says that a child process starts with all that its parent had.
    pub fn expect_probes(&mut self, catalog: SharedCatalog, includes: bool) {
        self.probed = Some(Probed::new(catalog, self.run.slowest, includes));
        roster::add_counts(&mut self.findings.losses, [(PROBES_PLACED_LATE, 0)]);
    }

    /// For a session that shares the kernel's counters with others: in each place, the name of its
    /// own counter, if it has one there.
    pub fn share_counters(&mut self, places: Vec<Option<String>>) {
        self.names.counters = places;
    }

    /// Call it before the first entry.
    pub fn charge_to(&mut self, allowance: &Allowance) {
        self.charge = allowance.charge(0);
    }

    pub fn take_charge(&mut self) -> Charge {
        std::mem::take(&mut self.charge)
    }

    /// Waits for an entry, and keeps the trace going meanwhile. `None` once there can be no more.
    pub fn next_entry(&mut self, entries: &Receiver<Entry>) -> Option<Entry> {
        loop {
            match entries.recv_timeout(self.poll_trace()) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok(),
            }
        }
    }

    /// A snapshot gives a profile.
    pub fn enter(&mut self, entry: Entry) -> Option<(Occasion, Profile)> {
        self.trace_entry(&entry);
        match entry {
            Entry::Inherited { child, parent } => {
                let account =
                    self.accounts.get(&parent).map(Account::inherited).unwrap_or_default();
                self.keep_account(child, account);
            }
            Entry::Moved(handle, stretch) => {
                let mut account = self.take_account(handle);
                self.book(&mut account, stretch, None);
                self.keep_account(handle, account);
            }
            Entry::Ended(sighting) => {
                let handle = sighting.handle;
                let account = self.take_account(handle);
                let (place, thread, bytes) = self.settle(account, *sighting);
                self.probed.iter_mut().for_each(|probed| probed.end(handle));
                if self.finished.add(place, thread, self.run.slowest as usize) {
                    self.charge.add(bytes);
                }
            }
            Entry::Streaming { handle, started_ns } => {
                self.probed.as_mut()?.begin(handle, started_ns)
            }
            Entry::Announcing(handle, arena) => self.probed.as_mut()?.enrol(handle, arena),
            Entry::Stream(batch) => {
                for record in &batch.records {
                    self.probed.iter_mut().for_each(|probed| probed.take(record));
                    self.trace_record(record);
                }
            }
            Entry::Trace(_) | Entry::Postage { .. } => {}
            Entry::Losses(name, count) => {
                roster::add_counts(&mut self.findings.losses, [(name, count)])
            }
            Entry::Culprit(id, cause) => self.names.add_culprit(id, cause),
            Entry::Warning(warning) => self.findings.warn(warning),
            Entry::Snapshot(snapshot) => {
                let (occasion, mut profile) = (snapshot.occasion, self.profile(snapshot));
                self.trace_profile(&mut profile);
                return Some((occasion, profile));
            }
        }
        None
    }

    fn take_account(&mut self, handle: Handle) -> Account {
        let account = self.accounts.remove(&handle).unwrap_or_default();
        self.charge.refund(account.bytes);
        account
    }

    fn keep_account(&mut self, handle: Handle, account: Account) {
        self.charge.add(account.bytes);
        self.accounts.insert(handle, account);
    }

    fn book(&mut self, account: &mut Account, stretch: Stretch, probed: Option<&[u8]>) {
        if self.probed.is_some() {
            account.remember(&stretch);
        }
        let since_ns = stretch.since_ns.saturating_sub(self.started_ns);
        let since = (since_ns, self.run.started_unix_ns + since_ns);
        for warning in
            account.book(stretch, probed, since, &mut self.names, self.run.slowest as usize)
        {
            self.findings.warn(warning);
        }
    }

    /// The last result is about how much memory the thread takes.
    fn settle(&mut self, mut account: Account, sighting: Sighting) -> (Place, Thread, usize) {
        self.book(&mut account, sighting.stretch, None);
        // The tree with the probed calls has the client's regions too, and spans every stretch.
        if let Some(records) = self.probed.as_mut().and_then(|all| all.records(sighting.handle)) {
            let life = account.start_over();
            self.book(&mut account, life, Some(&records));
        }
        let bytes = account.bytes;
        let mut thread = account.settle(sighting.thread);
        self.names.remove_unwanted(&mut thread);
        self.trace_thread(sighting.handle, sighting.place, &thread);
        (sighting.place, thread, bytes)
    }

    fn profile(&mut self, snapshot: Snapshot) -> Profile {
        let live = snapshot.live.into_iter().map(|sighting| {
            let account = self.accounts.get(&sighting.handle).cloned().unwrap_or_default();
            let (place, thread, _) = self.settle(account, sighting);
            (place, thread)
        });
        let live = live.collect();
        let threads = self.finished.threads(live, self.ranks_elsewhere);
        let Findings { mut losses, warnings } = self.findings.clone();
        roster::add_counts(&mut losses, snapshot.losses);
        roster::add_counts(&mut losses, self.probed.iter().flat_map(Probed::losses));
        roster::add_counts(&mut losses, [(THREADS_FOLDED, self.finished.folded())]);
        threads.iter().for_each(|thread| roster::add_counts(&mut losses, thread.losses.clone()));
        Profile {
            run: Run {
                duration_ns: snapshot.duration_ns,
                steal_ns: snapshot.steal_ns,
                finished: snapshot.occasion == Occasion::Final,
                counters: (self.run.counters.iter().cloned())
                    .chain(ktau_core::annotations::allocation_counters_in(self.names.table()))
                    .collect(),
                ..self.run.clone()
            },
            losses,
            warnings: warnings.into_iter().collect(),
            events: self.names.table().clone(),
            threads,
        }
    }
}
