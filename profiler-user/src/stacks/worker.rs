//! A session's thread that turns the kernel's records into costs by paths of frames, and into waits.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use ktau_common::id::Handle;
use ktau_common::stack::costs::sample_key;
use ktau_common::stack::record::Header;
use ktau_common::wait::sums::Sum;
use ktau_unwind::Object;

use super::files::Files;
use super::process::{Process, Tools};
use super::record::{self, Record};
use crate::bpf::stacks::StackTables;
use crate::bpf::waits::WaitTables;
use crate::model::quota::Charge;
use crate::model::stacks::{RawStacks, StackOptions, StackQuery};
use crate::model::waits::{RawWaits, WaitOptions, WaitQuery};
use crate::waits::{self, SessionWaits};

const BATCH_BYTES: usize = 64 << 10;
/// With this much waiting, stacks are dropped. Their events are then counted as lost.
const BACKLOG_WITH_STACKS: usize = 24 << 20;
/// With this much, costs are too. Mappings never are: without them names would be wrong.
const BACKLOG_WITH_COSTS: usize = 48 << 20;

pub struct Setup {
    pub tables: Arc<StackTables>,
    pub vdso: Option<Object>,
    pub period_ns: u64,
    pub options: StackOptions,
    pub warning: Option<String>,
}

pub enum Request {
    /// Each record follows its length.
    Records(Vec<u8>),
    Stacks(StackQuery, Sender<RawStacks>),
    BeginWaits(Arc<WaitTables>, WaitOptions),
    /// The memory in which a thread's client keeps its regions.
    Arena(Handle, Arc<File>),
    /// With the sums that the kernel still holds.
    Waits(WaitQuery, Vec<Sum>, Sender<RawWaits>),
    EndProcess(u32),
    /// Is answered once all earlier requests have been.
    Acknowledge(Sender<()>),
}

/// The recorder's end of a worker, which ends when this is dropped.
pub struct Worker {
    requests: Sender<Request>,
    /// Set once an aggregator has given up waiting for it.
    pub is_stuck: Arc<AtomicBool>,
    batch: Vec<u8>,
    /// The bytes of the batches that it has yet to take.
    backlog: Arc<AtomicUsize>,
    /// Since the latest request for a thread's stacks, which reports them.
    events_dropped: u64,
    /// Likewise for waits.
    waits_dropped: u64,
    /// The kernel takes their dropped stacks for sent, until it is made to forget them.
    pids_with_drops: HashSet<u32>,
    tables: Arc<StackTables>,
}

impl Worker {
    pub fn start(setup: Setup) -> Result<Self> {
        let (requests, received) = channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let shared_backlog = Arc::clone(&backlog);
        let tables = Arc::clone(&setup.tables);
        let work = move || {
            // Without a worker, the session's threads have no stacks.
            if let Some(user) = &setup.options.reader {
                let _ = rustix::process::setpriority_process(None, 0);
                if let Err(error) = user.act_as() {
                    return log::error!("cannot unwind stacks as user {}: {error}", user.uid);
                }
            }
            Session::new(setup).serve(&received, &shared_backlog);
        };
        let thread = std::thread::Builder::new().name("ktaud-stacks".to_owned());
        thread.spawn(work).context("cannot start a thread to unwind stacks")?;
        Ok(Self {
            requests,
            batch: Vec::new(),
            backlog,
            is_stuck: Arc::default(),
            events_dropped: 0,
            waits_dropped: 0,
            pids_with_drops: HashSet::default(),
            tables,
        })
    }

    pub fn add_record(&mut self, bytes: &[u8]) {
        let backlog = self.backlog.load(Relaxed);
        if backlog > BACKLOG_WITH_STACKS {
            match record::decode(bytes) {
                Some((header, Record::Stack(..))) => {
                    self.pids_with_drops.insert(header.pid);
                    return;
                }
                Some((_, Record::Cost(eviction))) if backlog > BACKLOG_WITH_COSTS => {
                    self.events_dropped += u64::from(eviction.cost.calls);
                    return;
                }
                Some((header, Record::Wait(_))) if backlog > BACKLOG_WITH_COSTS => {
                    self.waits_dropped += waits::dropped_events(header, bytes);
                    return;
                }
                _ => {}
            }
        }
        self.batch.extend((bytes.len() as u32).to_ne_bytes());
        self.batch.extend(bytes);
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.backlog.load(Relaxed) < BACKLOG_WITH_STACKS / 2 {
            for pid in self.pids_with_drops.drain() {
                self.tables.forget_stacks(pid);
            }
        }
        if !self.batch.is_empty() {
            self.backlog.fetch_add(self.batch.len(), Relaxed);
            let batch = Request::Records(self.batch.clone());
            self.batch.clear();
            let _ = self.requests.send(batch);
        }
    }

    pub fn request(&mut self, mut request: Request) {
        if let Request::Stacks(query, _) = &mut request {
            query.cached.events_dropped = std::mem::take(&mut self.events_dropped);
        } else if let Request::Waits(query, ..) = &mut request {
            query.events_dropped = std::mem::take(&mut self.waits_dropped);
        }
        self.flush();
        let _ = self.requests.send(request);
    }
}

struct Session {
    tools: Tools,
    processes: HashMap<u32, Process>,
    options: StackOptions,
    warning: Option<String>,
    charge: Charge,
    waits: Option<SessionWaits>,
}

impl Session {
    fn new(Setup { tables, vdso, period_ns, options, warning }: Setup) -> Self {
        let tools = Tools::new(tables, Files::new(vdso), sample_key(period_ns), &options);
        Self {
            tools,
            processes: HashMap::default(),
            options,
            warning,
            charge: Charge::default(),
            waits: None,
        }
    }

    fn serve(mut self, requests: &Receiver<Request>, backlog: &AtomicUsize) {
        for request in requests {
            match request {
                Request::Records(batch) => {
                    let mut rest = &batch[..];
                    while let Some((length, after)) = rest.split_first_chunk()
                        && let Some((bytes, after)) =
                            after.split_at_checked(u32::from_ne_bytes(*length) as usize)
                    {
                        if let Some((header, record)) = record::decode(bytes) {
                            self.take(header, record);
                        }
                        rest = after;
                    }
                    self.waits.iter_mut().for_each(SessionWaits::send_recent);
                    self.tools.files.close_unused();
                    let of_waits = self.waits.as_ref().map_or(0, SessionWaits::bytes);
                    let bytes =
                        self.tools.bytes() + of_waits + backlog.fetch_sub(batch.len(), Relaxed);
                    self.charge = Charge::default();
                    self.charge = self.options.quota.charge(bytes);
                }
                Request::Stacks(query, reply) => {
                    let process = self.processes.entry(query.pid);
                    let process = process.or_insert_with(|| Process::new(query.pid));
                    let (pid, is_paused) = (query.pid, query.cached.is_paused);
                    let mut stacks = process.stacks(&mut self.tools, query);
                    if self.options.by_interval && process.drop_stale_paths(&mut self.tools) {
                        self.waits.iter_mut().for_each(|waits| waits.paths_renumbered(pid));
                    }
                    stacks.is_paused = is_paused;
                    stacks.beside_functions = self.options.beside_functions;
                    stacks.entry_ps = self.options.entry_ps.unwrap_or(0);
                    stacks.warnings.extend(self.warning.clone());
                    let _ = reply.send(stacks);
                }
                Request::BeginWaits(tables, options) => {
                    self.waits = Some(SessionWaits::new(tables, options));
                }
                Request::Arena(handle, arena) => {
                    if let Some(waits) = &mut self.waits {
                        waits.set_arena(handle, arena);
                    }
                }
                Request::Waits(query, sums, reply) => {
                    if let Some(waits) = &mut self.waits {
                        let raw = waits.waits(&mut self.processes, &query, &sums);
                        waits.send_recent();
                        let _ = reply.send(raw);
                    }
                }
                Request::EndProcess(pid) => {
                    self.replace(pid, None);
                    self.waits.iter_mut().for_each(|waits| waits.end_process(pid));
                }
                Request::Acknowledge(reply) => _ = reply.send(()),
            }
        }
    }

    fn take(&mut self, header: Header, record: Record) {
        let Header { pid, task, .. } = header;
        match (&mut self.waits, &record) {
            (Some(waits), Record::Wait(bytes)) => _ = waits.take(&self.processes, header, bytes),
            (Some(waits), Record::Mapping(..)) => waits.code_changed(pid),
            _ => {}
        }
        if let Record::Process(new) = record {
            // An adopted process's threads may come before this record.
            if new.parent_pid != 0 {
                let parent = self.processes.get(&(new.parent_pid as u32));
                self.replace(pid, parent.map(|parent| parent.forked(pid)));
            } else if self.waits.is_some() && self.options.entry_ps.is_none() {
                self.processes
                    .entry(pid)
                    .or_insert_with(|| Process::new(pid))
                    .scan(&mut self.tools);
            }
            return;
        }
        let Some(handle) = task else { return };
        let process = self.processes.entry(pid).or_insert_with(|| Process::new(pid));
        let tools = &mut self.tools;
        match record {
            Record::Process(_) | Record::Command(..) | Record::Wait(_) => {}
            Record::Mapping(mapping, parts) => process.map(tools, &mapping, &record::path(parts)),
            Record::Adoption(adoption) => process.adopt(tools, handle, &adoption),
            Record::Stack(stack, words) => process.learn(tools, handle, &stack, &words),
            Record::PythonCode(bytes) => process.learn_python(tools, &record::python_code(bytes)),
            Record::Cost(eviction) => process.add_cost(tools, handle, eviction.cost),
        }
    }

    fn replace(&mut self, pid: u32, new: Option<Process>) {
        if let Some(old) = self.processes.remove(&pid) {
            old.end(&mut self.tools);
        }
        self.processes.extend(new.map(|new| (pid, new)));
    }
}
