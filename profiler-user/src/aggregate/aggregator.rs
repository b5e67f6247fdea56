//! Takes a session's entries one by one, and makes a profile at each snapshot.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use ktau_common::accounting::Repair;
use ktau_common::id::Handle;
use ktau_common::message::StreamRecord;
use ktau_core::driver::{CallEvent, annotated, move_allocations};
use ktau_core::engine;
use ktau_core::model::annotations::allocation_counters_in;
use ktau_core::model::finished_threads::{FinishedThreads, Place};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Profile, Run, Thread};

use super::account::{Account, Context};
use super::findings::Findings;
use super::intervals::Intervals;
use super::names::Names;
use super::probed::ProbedThreads;
use super::resets::Resets;
use super::trace::{Outlet, TraceFile, TraceRecorder};
use super::triggers::{TriggerSetup, Triggers};
use super::waits::Setting;
use crate::model::catalog::SharedCatalog;
use crate::model::quota::{Charge, MemoryQuota};
use crate::model::{Entry, Occasion, Segment, Snapshot, ThreadReading};

/// About what a row of waits takes, with its names.
const WAIT_ROW_BYTES: usize = 512;

pub struct Aggregator {
    run: Run,
    /// The start of the run on the kernel's clock.
    started_ns: u64,
    ranks_elsewhere: bool,
    names: Names,
    accounts: HashMap<Handle, Account>,
    probed: Option<ProbedThreads>,
    trace: Option<TraceRecorder>,
    /// For waits: the names of probes, and whether I/O is recorded.
    catalog: Option<SharedCatalog>,
    has_io: bool,
    finished: FinishedThreads,
    /// In a history, this takes the finished threads instead.
    intervals: Option<Intervals>,
    triggers: Option<Triggers>,
    /// For the accounts and the finished threads.
    charge: Charge,
    findings: Findings,
}

impl Aggregator {
    /// `ranks_elsewhere` says that other collectors write ranks of the same job.
    pub fn new(run: Run, started_ns: u64, ranks_elsewhere: bool) -> Self {
        let known = (Repair::ALL.map(Loss::from).into_iter())
            .chain(engine::EngineLoss::ALL.map(|(_, loss)| loss))
            .chain([Loss::StackEventsLost, Loss::StacksFolded, Loss::PythonFramesUnread])
            .chain([Loss::ClientRecordsDamaged, Loss::WarningsDropped, Loss::ThreadsNotRecorded])
            .chain([Loss::TotalsInconsistent]);
        let losses = known.map(|loss| (loss, 0)).collect();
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
            catalog: None,
            has_io: false,
            finished: FinishedThreads::default(),
            intervals: None,
            triggers: None,
            charge: Charge::default(),
            findings: Findings { losses, ..Findings::default() },
        }
    }

    /// `children_inherit` says that a child process starts with all that its parent had.
    pub fn expect_probes(&mut self, catalog: SharedCatalog, children_inherit: bool) {
        self.probed = Some(ProbedThreads::new(catalog, &self.run, children_inherit));
    }

    pub fn expect_waits(&mut self, catalog: Option<SharedCatalog>, has_io: bool) {
        (self.catalog, self.has_io) = (catalog, has_io);
        let known = [Loss::WaitEventsLost, Loss::WaitsFolded, Loss::IoFolded];
        self.findings.losses.extend(known.map(|loss| (loss, 0)));
    }

    /// Records a trace of at most `limit` bytes from now on.
    pub fn trace_to(&mut self, out: impl Outlet + 'static, limit: u64, quota: MemoryQuota) {
        let file = TraceFile::new(Box::new(out), limit, quota);
        self.trace =
            Some(TraceRecorder::new(file, &self.run, self.started_ns, self.ranks_elsewhere));
    }

    /// Each snapshot holds only what happened since the one before.
    pub fn cut_into_intervals(&mut self) {
        self.intervals = Some(Intervals::new(&self.run));
        self.findings
            .losses
            .extend([Loss::IntervalsDropped, Loss::IntervalsDamaged].map(|it| (it, 0)));
    }

    /// In place of [`Aggregator::trace_to`].
    pub fn watch_for(&mut self, setup: TriggerSetup, quota: MemoryQuota) {
        let (triggers, outlet) = Triggers::new(setup);
        self.trace_to(outlet, u64::MAX, quota);
        self.triggers = Some(triggers);
        self.findings.losses.add(Loss::CapturesDropped, 0);
    }

    /// For a session that shares the kernel's counters with others: in each place, the name of its
    /// own counter, if it has one there.
    pub fn share_counters(&mut self, places: Vec<Option<String>>) {
        self.names.counters = places;
    }

    /// Call it before the first entry.
    pub fn charge_to(&mut self, quota: &MemoryQuota) {
        self.charge = quota.charge(0);
    }

    pub fn take_charge(&mut self) -> Charge {
        std::mem::take(&mut self.charge)
    }

    /// Waits for an entry, and keeps the trace going meanwhile. `None` once there can be no more.
    pub fn next_entry(&mut self, entries: &Receiver<Entry>) -> Option<Entry> {
        loop {
            let poll = self.trace.as_mut().map(|trace| trace.poll(&mut self.names));
            self.poll_triggers(false);
            match entries.recv_timeout(poll.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok(),
            }
        }
    }

    /// A snapshot gives a profile.
    pub fn enter(&mut self, entry: Entry) -> Option<(Occasion, Profile)> {
        match entry {
            Entry::Inherited { child, parent } => {
                let account = self.accounts.get(&parent).map(Account::inherited);
                self.keep_account(child, account.unwrap_or_default());
            }
            Entry::Moved(handle, segment) => self.end_segment(handle, &segment),
            Entry::Ended(reading) => self.end_thread(*reading),
            Entry::Streaming { handle, started_ns } => {
                self.probed.as_mut()?.begin(handle, started_ns);
            }
            Entry::Announcing(handle, arena) => self.probed.as_mut()?.register(handle, arena),
            Entry::Stream(batch) => self.take_stream(&batch.records),
            Entry::Trace(note) => {
                self.triggers.iter_mut().for_each(|triggers| triggers.note(&note));
                self.trace.as_mut()?.note(note);
            }
            Entry::Charge { .. } => {}
            Entry::Losses(loss, count) => self.findings.losses.add(loss, count),
            Entry::Culprit(id, cause) => {
                self.names.add_culprit(id, cause);
                self.trace.as_mut()?.name_culprit(id, &mut self.names);
            }
            Entry::Warning(warning) => self.findings.warn(warning),
            Entry::Snapshot(snapshot) => return Some((snapshot.occasion, self.profile(snapshot))),
        }
        None
    }

    fn poll_triggers(&mut self, is_final: bool) {
        let Self { run, started_ns, catalog, has_io, names, findings, .. } = self;
        if let Some(triggers) = &mut self.triggers {
            let setting = Setting {
                run,
                started_ns: *started_ns,
                catalog: catalog.as_ref(),
                has_io: *has_io,
            };
            triggers.poll(is_final, names, setting, findings);
        }
    }

    fn take_stream(&mut self, records: &[StreamRecord]) {
        for record in records {
            if let Some(triggers) = &mut self.triggers {
                triggers.receive(record, &mut self.names, &self.run);
            }
            match (&mut self.probed, &mut self.trace) {
                (Some(probed), trace) => probed.take(record, &mut sink(trace, &mut self.names)),
                (None, Some(trace)) => trace.receive(record),
                (None, None) => {}
            }
        }
    }

    fn end_segment(&mut self, handle: Handle, segment: &Segment) {
        // With probes, a thread's trace is one segment, as its tree is.
        if let (None, Some(trace)) = (&self.probed, &mut self.trace) {
            trace.next_segment(handle, segment, &mut self.names, &mut self.findings);
        }
        let mut account = self.take_account(handle);
        self.add_segment(&mut account, segment);
        self.keep_account(handle, account);
    }

    fn end_thread(&mut self, reading: ThreadReading) {
        let (handle, place) = (reading.handle, reading.place);
        let mut account = self.take_account(handle);
        self.add_segment(&mut account, &reading.segment);
        self.end_stream(&account, &reading);
        let (bytes, ended_ns) = (account.bytes, reading.segment.end_ns());
        let thread = self.finish_thread(account, reading);
        let bytes =
            bytes.max(size_of_val(&thread.tree.nodes[..])) + WAIT_ROW_BYTES * thread.wait_rows();
        if let Some(probed) = &mut self.probed {
            probed.remove(handle);
        }
        if let Some(triggers) = &mut self.triggers {
            triggers.end_thread(handle, place, &thread, ended_ns);
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.end_thread(handle, thread, self.run.slowest as usize);
        } else if self.finished.add(place, thread, self.run.slowest as usize) {
            self.charge.add(bytes);
        }
    }

    fn add_segment(&mut self, account: &mut Account, segment: &Segment) {
        if self.probed.is_some() {
            segment.add_to_life(&mut account.life);
        }
        account.add(segment, &mut self.context());
    }

    /// Nothing more comes from this thread.
    fn end_stream(&mut self, account: &Account, reading: &ThreadReading) {
        if let Some(probed) = &mut self.probed {
            probed.flush(reading.handle, &mut sink(&mut self.trace, &mut self.names));
        }
        if let Some(trace) = &mut self.trace {
            let last = account.life.as_ref().unwrap_or(&reading.segment);
            trace.end_thread(reading.handle, last, &mut self.names);
        }
    }

    /// `account` has all of the thread's segments.
    fn finish_thread(&mut self, mut account: Account, reading: ThreadReading) -> Thread {
        let ThreadReading { handle, place, thread, stacks, waits, .. } = reading;
        let (life, mut resets) = (account.life.take(), std::mem::take(&mut account.resets));
        let mut thread = account.finish(thread);
        if let Some(probed) = life.and_then(|life| self.probed_thread(handle, &life)) {
            (thread, resets) = (self.join(probed.0, thread), probed.1);
        }
        self.names.remove_unwanted(&mut thread);
        if let Some(mpi) = &mut thread.mpi {
            self.names.code.name_collectives(mpi);
        }
        if let Some(trace) = &mut self.trace {
            trace.describe_thread(handle, place, &thread);
        }
        if let Some(intervals) = &mut self.intervals {
            thread = intervals.part_of(handle, place, thread, resets, &self.names);
        }
        if let Some(stacks) = stacks {
            for warning in super::stacks::add_to(&mut thread, stacks.wait(), &mut self.names) {
                self.findings.warn(warning);
            }
        }
        if let Some(waits) = waits {
            let (run, started_ns, catalog) = (&self.run, self.started_ns, self.catalog.as_ref());
            let setting = Setting { run, started_ns, catalog, has_io: self.has_io };
            super::waits::add_to(&mut thread, waits.wait(), &mut self.names, setting);
        }
        thread
    }

    /// The thread's probed calls and linked regions in one tree, if it has made a probed call.
    fn probed_thread(&mut self, handle: Handle, life: &Segment) -> Option<(Thread, Resets)> {
        let driver = self.probed.as_ref()?.driver_of(handle)?;
        let mut account = Account::default();
        account.add_with(life, Some(driver.engine().bytes()), &mut self.context());
        let resets = std::mem::take(&mut account.resets);
        let mut thread = account.finish(Thread::default());
        self.probed.as_ref()?.date_throttling(&mut thread.tree.functions, self.started_ns);
        Some((thread, resets))
    }

    /// Gives the tree with the probed calls what only the client's own tree has.
    fn join(&self, mut with_probes: Thread, mut linked: Thread) -> Thread {
        move_allocations(&linked.tree, &mut with_probes.tree, self.names.table());
        linked.losses += &with_probes.losses;
        annotated(with_probes, linked)
    }

    fn profile(&mut self, snapshot: Snapshot) -> Profile {
        let is_final = snapshot.occasion == Occasion::Final;
        let mut live: Vec<(Place, Thread)> = Vec::new();
        for reading in snapshot.live {
            let mut account = self.accounts.get(&reading.handle).cloned().unwrap_or_default();
            self.add_segment(&mut account, &reading.segment);
            if is_final {
                self.end_stream(&account, &reading);
            }
            let (handle, place) = (reading.handle, reading.place);
            let thread = self.finish_thread(account, reading);
            self.triggers.iter_mut().for_each(|triggers| triggers.describe(handle, &thread));
            live.push((thread.place.unwrap_or(place), thread));
        }
        live.extend(self.intervals.iter_mut().flat_map(Intervals::take_ended));
        self.poll_triggers(is_final);
        let threads = self.finished.threads(live, self.ranks_elsewhere);

        let Findings { mut losses, warnings } = self.findings.clone();
        losses.extend(snapshot.losses);
        losses.add(Loss::ThreadsFolded, self.finished.folded());
        let of_probes = self.probed.iter().map(|probed| &probed.losses);
        for more in threads.iter().map(|thread| &thread.losses).chain(of_probes) {
            losses += more;
        }
        let mut profile = Profile {
            run: Run {
                duration_ns: snapshot.duration_ns,
                steal_ns: snapshot.steal_ns,
                finished: is_final,
                counters: (self.run.counters.iter().cloned())
                    .chain(allocation_counters_in(self.names.table()))
                    .collect(),
                ..self.run.clone()
            },
            losses,
            warnings: warnings.into_iter().collect(),
            events: self.names.table().clone(),
            threads,
        };
        if self.intervals.is_none() && self.probed.as_ref().is_some_and(ProbedThreads::has_regions)
        {
            // First, since it explains all else.
            profile.warnings.splice(..0, super::probe_checks::warning(&profile));
        }
        if let Some(trace) = &mut self.trace {
            trace.complete(&mut profile, &mut self.names);
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.cut(&mut profile);
            intervals.follow_wall_clock(&mut self.run);
        }
        profile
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

    fn context(&mut self) -> Context<'_> {
        let Self { run, started_ns, names, findings, .. } = self;
        Context { run, started_ns: *started_ns, names, findings }
    }
}

/// Where probed threads' call events go besides their drivers.
fn sink(
    trace: &mut Option<TraceRecorder>,
    names: &mut Names,
) -> impl FnMut(Handle, CallEvent, u64) {
    move |handle, event, at_ns| {
        if let Some(trace) = trace {
            trace.write(handle, event, at_ns, names);
        }
    }
}
