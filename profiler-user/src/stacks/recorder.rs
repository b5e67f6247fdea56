//! Takes the kernel's records, keeps command lines, and passes the rest to the sessions' workers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use ktau_common::id::{Handle, SessionId};
use ktau_common::wait::ThreadWait;
use ktau_unwind::Object;

use super::command_line::{CommandLine, CommandLineReader};
use super::record::{self, Record};
use super::worker::{Request, Setup, Worker};
use crate::bpf::stacks::{SampleProgram, SampleTimers, StackMaps, StackTables};
use crate::bpf::waits::WaitTables;
use crate::model::stacks::{
    CachedCosts, Pending, PendingStacks, StackOptions, StackQuery, StackSource,
};
use crate::model::waits::{RawWaits, WaitOptions, WaitQuery};

/// Records that keep coming must not keep the tracker from its other work. The ring holds fewer.
const MAX_DRAINED_BYTES: usize = 8 << 20;
/// A thread that is always in the middle of an eviction is read as it is.
const READ_ATTEMPTS: usize = 100;
/// A hung file system must not hold up the tracker for good.
const UNWINDING_TIMEOUT: Duration = Duration::from_secs(2);

struct Session {
    worker: Worker,
    options: StackOptions,
    timers: Option<Rc<SampleTimers>>,
    /// It has no use for the timers just now.
    is_idle: bool,
    has_waits: bool,
}

struct Process {
    session: SessionId,
    command_line: CommandLine,
}

pub struct Recorder {
    records: RingBuf<MapData>,
    tables: Arc<StackTables>,
    /// These two are `None` if the programs were loaded without stacks, or without waits.
    sample_program: Option<SampleProgram>,
    wait_tables: Option<Arc<WaitTables>>,
    /// By their period. Sessions with one rate share them.
    timers: HashMap<u64, Weak<SampleTimers>>,
    sessions: HashMap<SessionId, Session>,
    processes: HashMap<u32, Process>,
    command_lines: CommandLineReader,
}

impl Recorder {
    pub fn new(maps: StackMaps) -> Self {
        Self {
            records: maps.records,
            tables: Arc::new(maps.tables),
            sample_program: maps.sample_program,
            wait_tables: maps.waits.map(Arc::new),
            timers: HashMap::new(),
            sessions: HashMap::new(),
            processes: HashMap::new(),
            command_lines: CommandLineReader::default(),
        }
    }

    /// Readable when [`StackSource::drain`] is due.
    pub fn wakeup_fd(&self) -> Result<OwnedFd> {
        Ok(self.records.as_fd().try_clone_to_owned()?)
    }

    /// Drains up to the first eviction that `query` is too early for, and returns that.
    fn drain_before(&mut self, query: Option<&StackQuery>) -> Option<Vec<u8>> {
        let mut drained = 0;
        while drained < MAX_DRAINED_BYTES
            && let Some(bytes) = self.records.next()
        {
            drained += bytes.len();
            let Some((header, record)) = record::decode(&bytes) else { continue };
            let Some(session) = header.session else { continue };
            let command_line = match record {
                Record::Cost(eviction)
                    if query.is_some_and(|query| {
                        header.task == Some(query.handle)
                            && eviction.number >= query.cached.evictions
                    }) =>
                {
                    return Some(bytes.to_vec());
                }
                Record::Process(new) => Some(match self.processes.get(&(new.parent_pid as u32)) {
                    Some(parent) if new.parent_pid != 0 => parent.command_line.clone(),
                    _ => self.command_lines.read(header.pid),
                }),
                Record::Command(command, arguments) => {
                    Some(Arc::new(record::command_line(arguments, command.bytes as usize).into()))
                }
                _ => None,
            };
            if let Some(command_line) = command_line {
                self.processes.insert(header.pid, Process { session, command_line });
            }
            if let Some(session) = self.sessions.get_mut(&session) {
                session.worker.add_record(&bytes);
            }
        }
        None
    }
}

impl StackSource for Recorder {
    fn begin_session(&mut self, id: SessionId, options: StackOptions) -> Result<()> {
        let program = self.sample_program.as_ref().context("stacks are switched off")?;
        let period_ns = 1_000_000_000 / u64::from(options.samples_per_second.max(1));
        self.timers.retain(|_, timers| timers.strong_count() > 0);
        let running = self.timers.get(&period_ns).and_then(Weak::upgrade);
        let timers = running.map_or_else(|| program.open(period_ns).map(Rc::new), Ok);
        let warning = timers.as_ref().err().map(|error| {
            format!(
                "user time is not sampled, and all of it hangs under [unknown]: the perf event \
                 cpu-clock cannot be opened ({error}). It needs CAP_PERFMON"
            )
        });
        let timers = timers.ok().inspect(|timers| timers.set_wanted(true));
        self.timers.extend(timers.as_ref().map(|timers| (period_ns, Rc::downgrade(timers))));
        let (tables, vdso) = (Arc::clone(&self.tables), Object::vdso());
        let worker =
            Worker::start(Setup { tables, vdso, period_ns, options: options.clone(), warning })?;
        self.sessions
            .insert(id, Session { worker, options, timers, is_idle: false, has_waits: false });
        Ok(())
    }

    fn begin_waits(&mut self, id: SessionId, options: WaitOptions) -> Result<()> {
        let wait_tables = self.wait_tables.clone().context("waits are switched off")?;
        let session = match self.sessions.entry(id) {
            Entry::Occupied(session) => session.into_mut(),
            // The worker then only follows the processes' files, which name their locks.
            Entry::Vacant(place) => {
                let unwanted = StackOptions {
                    samples_per_second: 0,
                    beside_functions: false,
                    reader: options.reader.clone(),
                    quota: options.quota.clone(),
                    entry_ps: None,
                    by_interval: options.by_interval,
                    sees_mappings: true,
                };
                let (tables, options) = (Arc::clone(&self.tables), unwanted.clone());
                let setup = Setup { tables, vdso: None, period_ns: 0, options, warning: None };
                let (worker, options) = (Worker::start(setup)?, unwanted);
                place.insert(Session {
                    worker,
                    options,
                    timers: None,
                    is_idle: false,
                    has_waits: true,
                })
            }
        };
        session.has_waits = true;
        session.worker.request(Request::BeginWaits(wait_tables, options));
        Ok(())
    }

    fn drain(&mut self) {
        self.drain_before(None);
        self.sessions.values_mut().for_each(|session| session.worker.flush());
    }

    fn await_unwinding(&mut self, session: SessionId) {
        self.drain();
        if let Some(session) = self.sessions.get_mut(&session) {
            let (sender, done) = channel();
            session.worker.request(Request::Acknowledge(sender));
            let _ = done.recv_timeout(UNWINDING_TIMEOUT);
        }
    }

    fn records_regions(&mut self, session: SessionId, handle: Handle, arena: Arc<File>) {
        if self.sessions.get(&session).is_some_and(|session| !session.options.beside_functions) {
            self.tables.thread(handle).is_paused.set(1);
        }
        if self.sessions.get(&session).is_some_and(|session| session.has_waits) {
            // The waits so far are in the regions of the memory that it had before.
            self.drain_before(None);
            self.sessions
                .entry(session)
                .and_modify(|it| it.worker.request(Request::Arena(handle, arena)));
        }
    }

    fn set_needs_samples(&mut self, session: SessionId, needs_samples: bool) {
        let Some(session) = self.sessions.get_mut(&session) else { return };
        let is_idle = !needs_samples && !session.options.beside_functions;
        if let Some(timers) = &session.timers
            && std::mem::replace(&mut session.is_idle, is_idle) != is_idle
        {
            timers.set_wanted(!is_idle);
        }
    }

    fn cached_costs(&self, session: SessionId, handle: Handle) -> CachedCosts {
        let mut cached = CachedCosts::default();
        if self.sessions.get(&session).is_none_or(|session| session.options.entry_ps.is_none()) {
            return cached;
        }
        let tables = &self.tables;
        let state = tables.thread(handle);
        for _ in 0..READ_ATTEMPTS {
            cached = CachedCosts {
                evictions: state.evictions_ended.get(),
                current: state.current.get(),
                costs: tables.cost_cache(handle).iter().flat_map(|cache| cache.costs()).collect(),
                events_lost: state.events_lost.get(),
                events_dropped: 0,
                is_paused: state.is_paused.get() != 0,
            };
            if state.evictions_begun.get() == cached.evictions {
                break;
            }
        }
        cached
    }

    fn stacks(&mut self, query: StackQuery) -> Option<PendingStacks> {
        let is_wanted = |session: &Session| session.options.entry_ps.is_some();
        if !self.sessions.get(&query.session).is_some_and(is_wanted) {
            // Its command line may still be in the ring.
            self.drain_before(None);
            return None;
        }
        let later = self.drain_before(Some(&query));
        let worker = &mut self.sessions.get_mut(&query.session)?.worker;
        let (sender, stacks) = channel();
        worker.request(Request::Stacks(query, sender));
        later.inspect(|bytes| worker.add_record(bytes));
        Some(PendingStacks::new(stacks, Arc::clone(&worker.is_stuck)))
    }

    fn wait_state(&self, session: SessionId, handle: Handle) -> Option<ThreadWait> {
        let tables =
            self.sessions.get(&session)?.has_waits.then_some(self.wait_tables.as_ref()?)?;
        Some(tables.thread(handle).clone())
    }

    fn waits(&mut self, query: WaitQuery) -> Option<Pending<RawWaits>> {
        // In this order, a sum that is evicted meanwhile is left for the next snapshot, and does
        // not count twice.
        self.drain_before(None);
        let sums = self.wait_tables.as_ref()?.sums(query.handle);
        let worker = &mut self.sessions.get_mut(&query.session)?.worker;
        let (sender, waits) = channel();
        worker.request(Request::Waits(query, sums, sender));
        Some(Pending::new(waits, Arc::clone(&worker.is_stuck)))
    }

    fn command_line(&self, pid: u32) -> Option<Vec<String>> {
        self.processes.get(&pid)?.command_line.get().cloned()
    }

    fn end_process(&mut self, pid: u32) {
        let process = self.processes.remove(&pid);
        if let Some(session) = process.and_then(|process| self.sessions.get_mut(&process.session)) {
            session.worker.request(Request::EndProcess(pid));
        }
    }

    fn end_session(&mut self, session: SessionId) {
        if let Some(Session { timers: Some(timers), is_idle: false, .. }) =
            self.sessions.remove(&session)
        {
            timers.set_wanted(false);
        }
        self.processes.retain(|_, process| process.session != session);
    }
}
