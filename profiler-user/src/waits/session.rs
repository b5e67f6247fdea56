//! Takes a session's records of waits one by one.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use bytemuck::Pod;
use foldhash::HashMap;
use ktau_common::id::Handle;
use ktau_common::stack::record::Header;
use ktau_common::wait::record::{
    CallRecord, FileRecord, OutcomeRecord, QueuedRecord, SiteRecord, SumRecord, WaitRecord,
    WakerRecord,
};
use ktau_common::wait::sums::{OF_ERRORS, OF_IO, Sum};
use ktau_common::wait::{WaitFlags, WaitKey};
use ktau_core::{Key, Kind};

use super::chain::{self, Followed, History};
use super::names::{Names, Programs};
use super::object;
use super::reported::Reported;
use super::thread::Tally;
use crate::bpf::waits::WaitTables;
use crate::model::waits::{
    GIL, Interned, RawReason, RawSingle, RawWaits, RawWaker, RecentWaits, WaitOptions, WaitQuery,
};

/// About what a row or a name takes.
const ENTRY_BYTES: usize = 192;
/// How many timeouts on the GIL wait to learn who held it.
const MOST_TIMEOUTS: usize = 256;
/// How many threads that have ended are remembered, since the waits that they ended come later.
const MOST_ENDED_THREADS: usize = 64;

/// A wait with its end and its length.
type Ended = (RawReason, (u64, u64));

#[derive(Default)]
struct Thread {
    tally: Tally,
    history: History,
    /// Its latest waits, if a later record may tell more of them.
    undecided: Vec<Ended>,
    /// When the latest wait that was sent by itself ended.
    latest_end_ns: u64,
    /// Empty, unless the session keeps a history.
    reported: Reported,
}

pub struct SessionWaits {
    tables: Arc<WaitTables>,
    options: WaitOptions,
    names: Names,
    threads: HashMap<Handle, Thread>,
    ended_threads: VecDeque<(Followed, History)>,
    /// The reason of every wait for a CPU. Those are steps of chains only.
    queued: Interned<RawReason>,
    recent: RecentWaits,
}

fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (fields, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(fields), rest))
}

/// How many events are lost if this record is dropped.
pub fn dropped_events(header: Header, bytes: &[u8]) -> u64 {
    match header.kind {
        WaitRecord::KIND => 1,
        SumRecord::KIND => split::<SumRecord>(bytes).map_or(0, |(record, _)| record.sum.calls),
        _ => 0,
    }
}

impl SessionWaits {
    pub fn new(tables: Arc<WaitTables>, options: WaitOptions) -> Self {
        let routine = Key::new(Kind::RunQueue, 0).routine();
        let queued = Interned::new(RawReason { routine, ..RawReason::default() });
        let (names, threads, ended_threads, recent) = Default::default();
        Self { tables, options, names, threads, ended_threads, queued, recent }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let threads = self.threads.values().map(|it| it.tally.entries() + it.history.entries() / 8);
        let ended = self.ended_threads.iter().map(|(_, history)| history.entries() / 8);
        ENTRY_BYTES * (self.names.entries() + threads.chain(ended).sum::<usize>())
    }

    pub fn set_arena(&mut self, handle: Handle, arena: Arc<File>) {
        self.names.set_arena(handle, arena);
    }

    pub fn code_changed(&mut self, pid: u32) {
        self.names.code_changed(pid);
    }

    pub fn paths_renumbered(&mut self, pid: u32) {
        self.names.paths_renumbered(pid);
    }

    /// Hands the latest long waits to the session's triggers.
    pub fn send_recent(&mut self) {
        if let Some(sender) = self.options.recent.as_ref().filter(|_| !self.recent.is_empty()) {
            // An aggregator that has gone has reported why.
            let _ = sender.send(std::mem::take(&mut self.recent));
        }
    }

    pub fn end_process(&mut self, pid: u32) {
        self.names.end_process(pid);
    }

    /// `None` for a record that is cut short.
    pub fn take(&mut self, programs: &impl Programs, header: Header, bytes: &[u8]) -> Option<()> {
        let (pid, handle) = (header.pid, header.task?);
        let mut must_forget = false;
        match header.kind {
            FileRecord::KIND => {
                let (record, rest) = split(bytes)?;
                must_forget = self.names.learn_file(&record, rest);
            }
            SiteRecord::KIND => {
                let (record, text) = split::<SiteRecord>(bytes)?;
                must_forget = self.names.learn_site(pid, record.id, text);
            }
            WakerRecord::KIND => {
                let only = self.options.names_only_of;
                must_forget = self.names.learn_waker(programs, &split(bytes)?.0, only);
            }
            WaitRecord::KIND => self.take_wait(programs, pid, handle, &split(bytes)?.0),
            OutcomeRecord::KIND => {
                let file = self.names.file(pid, split::<OutcomeRecord>(bytes)?.0.object);
                if let Some((reason, _)) = self.threads.get_mut(&handle)?.undecided.last_mut() {
                    reason.object = reason.object.take().or(file);
                }
                self.decide(handle);
            }
            CallRecord::KIND => self.take_call(programs, pid, handle, &split(bytes)?.0),
            QueuedRecord::KIND => {
                let QueuedRecord { start_ns, end_ns, .. } = split(bytes)?.0;
                let history = &mut self.threads.entry(handle).or_default().history;
                history.add(start_ns..end_ns, self.queued.clone());
            }
            SumRecord::KIND => {
                let Thread { tally, reported, .. } = self.threads.entry(handle).or_default();
                let sum = reported.of_evicted(split::<SumRecord>(bytes)?.0.sum);
                add_sum(&mut self.names, programs, (pid, handle), tally, &sum);
            }
            _ => {}
        }
        if must_forget {
            self.tables.forget_ids();
        }
        Some(())
    }

    fn take_wait(&mut self, programs: &impl Programs, pid: u32, handle: Handle, wait: &WaitRecord) {
        let (reason, is_missing) = self.names.reason(programs, pid, handle, &wait.key);
        let thread = self.threads.entry(handle).or_default();
        thread.tally.lost += u64::from(is_missing);
        thread.latest_end_ns = wait.end_ns;
        let is_by_task = matches!(reason.waker.as_deref(), Some(RawWaker::Task { .. }));
        let is_timeout_on_gil = is_on_gil(&reason) && !is_by_task;
        let goes_on = is_on_gil(&reason) && thread.undecided.iter().all(|it| is_on_gil(&it.0));
        if goes_on && is_by_task {
            // Python times out to ask for the lock, and the holder then hands it over.
            thread.undecided.iter_mut().for_each(|(it, _)| it.waker.clone_from(&reason.waker));
        }
        if !(goes_on && is_timeout_on_gil && thread.undecided.len() < MOST_TIMEOUTS) {
            self.decide(handle);
        }
        let may_get_object =
            reason.object.is_none() && reason.flags.contains(WaitFlags::NAMED_LATER);
        let ended = (reason, (wait.end_ns, wait.time_ns));
        if is_timeout_on_gil || may_get_object {
            self.threads.entry(handle).or_default().undecided.push(ended);
        } else {
            self.add(handle, ended);
        }
    }

    fn take_call(&mut self, programs: &impl Programs, pid: u32, handle: Handle, call: &CallRecord) {
        let CallRecord { end_ns, time_ns, .. } = *call;
        let place = self.names.place(programs, pid, handle, call.place);
        let thread = self.threads.entry(handle).or_default();
        let undecided = thread
            .undecided
            .last()
            .map(|(it, (end_ns, ns))| (end_ns.saturating_sub(*ns)..*end_ns, it));
        let latest = thread.history.latest().take(2).find(|(_, reason)| *reason != self.queued);
        let latest = latest.map(|(times, reason)| (times.clone(), &**reason));
        let main_wait = undecided.or(latest).filter(|(times, _)| {
            times.start >= end_ns.saturating_sub(time_ns) && times.end - times.start > time_ns / 2
        });
        let busy = || RawReason { is_busy_call: true, ..RawReason::default() };
        let reason = main_wait.map_or_else(busy, |(_, reason)| reason.clone());
        let reason = Interned::new(RawReason { place, routine: call.routine as u32, ..reason });
        thread.tally.longest_syscalls.offer(&RawSingle { reason, end_ns, time_ns, chain: vec![] });
    }

    /// Nothing more will be told of the thread's undecided waits.
    fn decide(&mut self, handle: Handle) {
        let undecided = self.threads.get_mut(&handle).map(|it| std::mem::take(&mut it.undecided));
        for ended in undecided.into_iter().flatten() {
            self.add(handle, ended);
        }
    }

    /// Likewise, if they ended before then: the thread has woken another since.
    fn decide_before(&mut self, handle: Handle, time_ns: u64) {
        let latest = self.threads.get(&handle).and_then(|thread| thread.undecided.last());
        if latest.is_some_and(|(reason, (end_ns, _))| *end_ns < time_ns && !is_on_gil(reason)) {
            self.decide(handle);
        }
    }

    fn add(&mut self, handle: Handle, (reason, (end_ns, time_ns)): Ended) {
        if let Some(waker) = chain::waker_of(&reason) {
            self.decide_before(waker.handle, end_ns);
        }
        let times = end_ns.saturating_sub(time_ns)..end_ns;
        let history_of = |waker| self.history_of(waker);
        let chain = chain::find(handle, &reason, times.clone(), &self.queued, history_of);
        let thread = self.threads.entry(handle).or_default();
        let keeps_many = self.options.has_slow_calls;
        let reported_ns = thread.reported.of_wait(times.start);
        let for_triggers = self.options.recent.is_some().then(|| chain.clone());
        let reason =
            thread.tally.add_single(reason, (end_ns, time_ns), reported_ns, chain, keeps_many);
        if let Some(chain) = for_triggers {
            self.recent
                .push((handle, RawSingle { reason: reason.clone(), end_ns, time_ns, chain }));
        }
        thread.history.add(times, reason);
    }

    fn history_of(&self, thread: Followed) -> Option<&History> {
        let ended = self.ended_threads.iter().rfind(|(ended, _)| *ended == thread);
        ended.map(|(_, history)| history).or(self.threads.get(&thread.handle).map(|it| &it.history))
    }

    fn end_thread(&mut self, thread: Followed) {
        self.names.end_thread(thread.handle);
        let Some(Thread { history, .. }) = self.threads.remove(&thread.handle) else { return };
        if self.ended_threads.len() == MOST_ENDED_THREADS {
            self.ended_threads.pop_front();
        }
        self.ended_threads.push_back((thread, history));
    }

    /// The thread's figures so far. `sums` are those that the kernel still holds.
    pub fn waits(
        &mut self,
        programs: &mut impl Programs,
        query: &WaitQuery,
        sums: &[Sum],
    ) -> RawWaits {
        let WaitQuery { pid, handle, now_ns, .. } = *query;
        self.decide(handle);
        let thread = self.threads.entry(handle).or_default();
        thread.tally.lost += query.events_dropped;
        let mut tally = match query.has_ended || self.options.by_interval {
            true => std::mem::take(&mut thread.tally),
            false => thread.tally.clone(),
        };
        let mut nothing = Reported::default();
        let reported = if self.options.by_interval { &mut thread.reported } else { &mut nothing };
        for sum in sums.iter().filter_map(|&sum| reported.of_cached(sum)) {
            add_sum(&mut self.names, programs, (pid, handle), &mut tally, &sum);
        }
        // The sleep may have ended, and been sent, since the thread was read.
        if let Some((key, sleep)) = query.open
            && thread.latest_end_ns <= now_ns.saturating_sub(sleep.time_ns)
        {
            let key = query.state.key(key.id());
            let (mut reason, _) = self.names.reason(programs, pid, handle, &key);
            if reason.object.is_none() && reason.waker.is_none() {
                reason.object = object::of_unfinished(&query.state).map(Arc::new);
            }
            let reported_ns = reported.of_wait(now_ns.saturating_sub(sleep.time_ns));
            tally.add_single(reason, (now_ns, sleep.time_ns), reported_ns, Vec::new(), true);
            reported.note_sleep(now_ns, sleep.time_ns);
        }
        tally.lost += reported.of_lost(query.state.events_lost.get());
        if query.has_ended {
            self.end_thread(Followed { handle, tid: query.tid });
        }
        RawWaits { perf_map: programs.perf_map(pid), ..tally.finish() }
    }
}

fn is_on_gil(reason: &RawReason) -> bool {
    reason.flags.contains(WaitFlags::FUTEX)
        && reason.object.as_ref().is_some_and(|it| it.name == GIL)
}

fn add_sum(
    names: &mut Names,
    programs: &impl Programs,
    (pid, handle): (u32, Handle),
    tally: &mut Tally,
    &Sum { key, calls, time_ns, extent }: &Sum,
) {
    let WaitKey { routine, object, flags, .. } = key;
    if flags & OF_ERRORS != 0 {
        tally.add_errors(routine, object, calls);
    } else if flags & OF_IO != 0 {
        // A call on a bad descriptor has no file, and is among the errors.
        if object != 0 {
            let file = names.file(pid, object);
            tally.lost += if file.is_none() { calls } else { 0 };
            tally.add_io(routine, file, [calls, extent, time_ns]);
        }
    } else {
        let (reason, is_missing) = names.reason(programs, pid, handle, &key);
        tally.lost += if is_missing { calls } else { 0 };
        tally.add(reason, [calls, time_ns, extent]);
    }
}
