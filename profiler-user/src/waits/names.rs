//! Turns the kernel's ids and addresses into places, objects and wakers.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use ktau_common::id::Handle;
use ktau_common::stack::StackId;
use ktau_common::wait::record::{FileRecord, WakerKind, WakerRecord};
use ktau_common::wait::{Place, WaitFlags, WaitKey};
use ktau_core::engine::{OwnedSite, describe_node};
use ktau_core::{Key, text};
use ktau_unwind::{Frame, PerfMap};

use super::dictionary::Dictionary;
use super::object;
use crate::model::waits::{Interned, RawObject, RawPlace, RawReason, RawWaker};

/// Of each process, and of each thread's regions. Past it they are looked up anew.
const MOST_PLACES: usize = 16_384;
const MOST_LOCKS: usize = 4096;
/// The innermost regions that are kept of a wait.
const MOST_REGIONS: usize = 24;

/// What the worker for stacks knows of a session's processes.
pub trait Programs {
    /// A number that all ids of one stack share.
    fn path(&self, pid: u32, id: StackId) -> Option<u32>;
    /// The innermost first.
    fn frames(&self, pid: u32, path: u32) -> Vec<Frame>;
    /// The static variable at an address of the process, with its addresses.
    fn variable(&self, pid: u32, address: u64) -> Option<(String, Range<u64>)>;
    fn perf_map(&mut self, pid: u32) -> Option<Arc<PerfMap>>;
}

#[derive(Clone)]
enum Described {
    File(Arc<RawObject>),
    Waker(Arc<RawWaker>),
    Site(Interned<Vec<String>>),
}

#[derive(Default)]
struct Process {
    ids: Dictionary<Described>,
    stacks: HashMap<u32, Interned<RawPlace>>,
    /// By the addresses of their futexes. `None` for one that is not static.
    locks: HashMap<u64, Option<Arc<RawObject>>>,
}

#[derive(Default)]
struct Client {
    arena: Option<Arc<File>>,
    regions: HashMap<u32, Interned<RawPlace>>,
}

#[derive(Default)]
pub struct Names {
    processes: HashMap<u32, Process>,
    clients: HashMap<Handle, Client>,
    probes: HashMap<u32, Interned<RawPlace>>,
}

impl Names {
    pub fn entries(&self) -> usize {
        let of_processes = self.processes.values();
        let of_processes =
            of_processes.map(|it| it.ids.entries() + it.stacks.len() + it.locks.len());
        of_processes.chain(self.clients.values().map(|client| client.regions.len())).sum()
    }

    // These three are true if the kernel must describe its ids anew.

    pub fn learn_file(&mut self, record: &FileRecord, rest: &[u8]) -> bool {
        let file = Described::File(Arc::new(object::of_file(record, rest)));
        self.process(record.header.pid).ids.insert(record.id, file)
    }

    pub fn learn_site(&mut self, pid: u32, id: u64, text: &[u8]) -> bool {
        let site = Described::Site(Interned::new(object::kernel_functions(text)));
        self.process(pid).ids.insert(id, site)
    }

    /// Unless it is followed, a task that is not of the user `names_only_of` gets no name.
    pub fn learn_waker(
        &mut self,
        programs: &impl Programs,
        record: &WakerRecord,
        names_only_of: Option<u32>,
    ) -> bool {
        let name = bytemuck::bytes_of(&record.name).split(|&byte| byte == 0).next();
        let (name, handle) =
            (text::from_bytes(name.unwrap_or_default()), Handle::new(record.handle));
        let waker = if record.kind == WakerKind::Interrupt as u32 {
            RawWaker::Interrupt(Key(record.key))
        } else if record.kind == WakerKind::Disk as u32 {
            RawWaker::Disk(name)
        } else if handle.is_none() && names_only_of.is_some_and(|uid| uid != record.uid) {
            let name = String::new();
            RawWaker::Task { name, pid: 0, tid: 0, is_exiting: false, handle, place: None }
        } else {
            let WakerRecord { pid, tid, kind, place, .. } = *record;
            let place = handle.and_then(|handle| self.place(programs, pid, handle, place));
            let is_exiting = kind == WakerKind::ExitingTask as u32;
            RawWaker::Task { name, pid, tid, is_exiting, handle, place }
        };
        self.process(record.header.pid).ids.insert(record.id, Described::Waker(Arc::new(waker)))
    }

    /// The thread's client keeps its call tree there from now on.
    pub fn set_arena(&mut self, handle: Handle, arena: Arc<File>) {
        let client = self.clients.entry(handle).or_default();
        if client.arena.as_ref().is_some_and(|known| !Arc::ptr_eq(known, &arena)) {
            client.regions.clear();
        }
        for (&node, place) in &client.regions {
            if let RawPlace::Regions(sites) = &**place {
                sites.get_or_init(|| regions_up_from(&arena, node));
            }
        }
        client.arena = Some(arena);
    }

    pub fn code_changed(&mut self, pid: u32) {
        self.processes.entry(pid).and_modify(|process| process.locks.clear());
    }

    pub fn paths_renumbered(&mut self, pid: u32) {
        self.processes.entry(pid).and_modify(|process| process.stacks.clear());
    }

    pub fn end_thread(&mut self, handle: Handle) {
        self.clients.remove(&handle);
    }

    pub fn end_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub fn place(
        &mut self,
        programs: &impl Programs,
        pid: u32,
        handle: Handle,
        place: u64,
    ) -> Option<Interned<RawPlace>> {
        Some(match Place::decode(place) {
            Place::Unknown => return None,
            Place::Probe(point) => cached(&mut self.probes, point, || RawPlace::Probe(point)),
            Place::Region(node) => {
                let Client { arena, regions } = self.clients.entry(handle).or_default();
                let sites = || arena.as_ref().map(|arena| regions_up_from(arena, node).into());
                cached(regions, node, || RawPlace::Regions(sites().unwrap_or_else(OnceLock::new)))
            }
            Place::Stack(id) => {
                let path = programs.path(pid, id)?;
                let stack = || RawPlace::Stack { pid, frames: programs.frames(pid, path) };
                cached(&mut self.process(pid).stacks, path, stack)
            }
        })
    }

    pub fn file(&self, pid: u32, id: u64) -> Option<Arc<RawObject>> {
        match self.processes.get(&pid)?.ids.get(id)? {
            Described::File(file) => Some(file),
            _ => None,
        }
    }

    /// The reason, and whether the description of any of its ids is missing.
    pub fn reason(
        &mut self,
        programs: &impl Programs,
        pid: u32,
        handle: Handle,
        key: &WaitKey,
    ) -> (RawReason, bool) {
        let mut reason = RawReason {
            place: self.place(programs, pid, handle, key.place),
            routine: key.routine,
            flags: WaitFlags::from_bits_truncate(key.flags),
            ..RawReason::default()
        };
        let Process { ids, locks, .. } = self.process(pid);
        let mut file = key.object;
        if reason.flags.contains(WaitFlags::FUTEX) {
            let address = std::mem::take(&mut file);
            if locks.len() >= MOST_LOCKS {
                locks.clear();
            }
            let lock = locks.entry(address).or_insert_with(|| {
                let (name, addresses) = programs.variable(pid, address)?;
                Some(Arc::new(object::of_lock(name, &addresses, address)))
            });
            reason.object.clone_from(lock);
        }
        let mut is_missing = false;
        for id in [file, key.waker, key.site].into_iter().filter(|&id| id != 0) {
            match ids.get(id) {
                Some(Described::File(file)) => reason.object = Some(file),
                Some(Described::Waker(waker)) => reason.waker = Some(waker),
                Some(Described::Site(site)) => reason.site = Some(site),
                None => is_missing = true,
            }
        }
        (reason, is_missing)
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }
}

fn cached(
    places: &mut HashMap<u32, Interned<RawPlace>>,
    number: u32,
    make: impl FnOnce() -> RawPlace,
) -> Interned<RawPlace> {
    if places.len() >= MOST_PLACES {
        places.clear();
    }
    places.entry(number).or_insert_with(|| Interned::new(make())).clone()
}

/// Nothing in the client's memory is trusted.
fn regions_up_from(arena: &File, node: u32) -> Vec<OwnedSite> {
    let fetch = |offset: usize, len: usize| {
        let mut bytes = vec![0; len];
        arena.read_exact_at(&mut bytes, offset as u64).ok().map(|()| bytes)
    };
    let caller = |&(caller, _): &(u32, OwnedSite)| describe_node(caller, fetch);
    let path = std::iter::successors(describe_node(node, fetch), caller);
    path.take(MOST_REGIONS).map(|(_, site)| site).collect()
}
