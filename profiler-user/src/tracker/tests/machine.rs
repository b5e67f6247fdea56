//! Does to the fake kernel what threads and the eBPF programs do to the real one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver};

use ktau_common::id::{Handle, SessionId, SlotId};
use ktau_common::message::{LifecycleEvent, RegistrationRequest, SlotChange};
use ktau_common::protocol::AttachState;
use ktau_common::slot::{Level, Slot};
use ktau_common::task::{Ids, Task, TaskOptions};
use ktau_core::model::losses::Losses;
use ktau_core::{Key, Kind};
use rustix::fs::{MemfdFlags, memfd_create};

use super::fake::{FakeHost, FakeKernel, HostState};
use crate::model::{Entry, Occasion, Segment};
use crate::tracker::control_page::ControlPage;
use crate::tracker::{Settings, Targets, Tracker};

pub struct Machine {
    pub tracker: Tracker<FakeKernel>,
    pub host: Rc<RefCell<HostState>>,
    /// While set, events are lost as if their ring were full.
    pub is_ring_full: bool,
    /// By pid, those of the linked processes.
    control_pages: HashMap<u32, File>,
    pub ranks: HashMap<u32, u32>,
    aggregators: HashMap<SessionId, Receiver<Entry>>,
}

/// What a session's aggregator has been told since that was last asked.
#[derive(Debug, Default)]
pub struct Told {
    /// The system calls of each segment that ended with a change of slot.
    pub moved: Vec<u64>,
    /// The tid and system calls of each thread that ended, and of those alive in a snapshot.
    pub ended: Vec<(u32, u64)>,
    pub live: Vec<(u32, u64)>,
    pub ranks: Vec<Option<u32>>,
    pub streamed: usize,
    pub is_final: bool,
    pub losses: Losses,
    pub warnings: Vec<String>,
}

fn syscall() -> Key {
    Key::new(Kind::Syscall, 1)
}

fn calls(segment: &Segment) -> u64 {
    segment.events.iter().filter(|(key, _)| *key == syscall()).map(|(_, it)| it.calls).sum()
}

impl Machine {
    pub fn new() -> Self {
        let host = Rc::default();
        Self {
            tracker: Tracker::new(FakeKernel::new(), FakeHost(Rc::clone(&host))).unwrap(),
            host,
            is_ring_full: false,
            control_pages: HashMap::new(),
            ranks: HashMap::new(),
            aggregators: HashMap::new(),
        }
    }

    pub fn kernel(&mut self) -> &mut FakeKernel {
        &mut self.tracker.kernel
    }

    pub fn task(&self, thread: Handle) -> &Task {
        &self.tracker.kernel.tasks[&thread]
    }

    /// Begins a session on a running process, and returns that with its main thread.
    pub fn attach(&mut self, pid: u32) -> (SessionId, Handle) {
        let settings =
            Settings { options: TaskOptions::FOLLOW, takes_clients: true, ..Settings::default() };
        let (sender, entries) = mpsc::channel();
        let session = self.tracker.begin(settings, sender).unwrap();
        self.aggregators.insert(session, entries);
        let thread = self.start(Some(session), None, pid, pid);
        self.tracker.adopt(session, Targets::Running(&[pid])).unwrap();
        (session, thread)
    }

    /// A process if `pid` is `tid`.
    pub fn clone_task(&mut self, parent: Handle, pid: u32, tid: u32) -> Handle {
        let child = self.start(self.task(parent).session.get(), Some(parent), pid, tid);
        self.task(child).process_slot.set(self.task(parent).process_slot.get());
        child
    }

    fn start(
        &mut self,
        session: Option<SessionId>,
        parent: Option<Handle>,
        pid: u32,
        tid: u32,
    ) -> Handle {
        let (now_ns, slot, kernel) = (self.tick(), self.take_slot(), self.kernel());
        let fresh = Handle::new(kernel.tasks.len() as u32 + 1).unwrap();
        let (handle, task) = (kernel.free_handles.pop().unwrap_or(fresh), Task::default());
        task.ids.set(Ids { pid, tid, inner_pid: pid, inner_tid: tid, ..Ids::default() });
        task.session.set(session);
        task.slot.set(slot);
        task.started_ns.set(now_ns);
        kernel.tasks.insert(handle, task);
        kernel.followed.borrow_mut().insert(handle);
        self.send(LifecycleEvent::Started { task: handle, parent, slot });
        handle
    }

    pub fn make_syscalls(&mut self, thread: Handle, count: u64) {
        if self.task(thread).slot.get().is_none() {
            let slot = self.take_slot();
            self.task(thread).slot.set(slot);
        }
        let slot = &self.tracker.kernel.slots[&self.task(thread).slot.get().unwrap()];
        for _ in 0..count {
            slot.add(Level::Task, syscall(), 1, 1);
        }
    }

    pub fn exit(&mut self, thread: Handle) {
        let now_ns = self.tick();
        self.kernel().followed.borrow_mut().remove(&thread);
        self.task(thread).ended_ns.set(now_ns);
        self.send(LifecycleEvent::Ended { task: thread });
    }

    /// The thread's siblings must have exited.
    pub fn exec(&mut self, thread: Handle) {
        let task = self.task(thread);
        let ids = task.ids.get();
        task.ids.set(Ids { tid: ids.pid, inner_tid: ids.pid, ..ids });
        if task.process_slot.get().is_some() {
            task.process_slot.set(None);
            task.offered.set(None);
            let slot = self.take_slot();
            self.change_slot(thread, slot);
        }
        self.control_pages.remove(&ids.pid);
        self.send(LifecycleEvent::Executed { task: thread, urgent: false });
    }

    pub fn token(&self, session: SessionId) -> u32 {
        self.tracker.sessions[&session].token.number
    }

    pub fn request(&mut self, thread: Handle, token: u32) {
        let request = RegistrationRequest { token, descriptor: 3, inode: 1 };
        self.send(LifecycleEvent::RegistrationRequested { task: thread, request });
        self.tracker.work();
    }

    /// Returns the shared slot that the thread has moved to.
    pub fn register(&mut self, thread: Handle) -> SlotId {
        self.request(thread, self.token(self.task(thread).session.get().unwrap()));
        let slot = self.task(thread).offered.get().expect("it was offered a slot");
        self.kernel().slots.insert(slot, Box::new(Slot::new()));
        self.change_slot(thread, Some(slot));
        self.task(thread).offered.set(None);
        slot
    }

    pub fn change_slot(&mut self, thread: Handle, new: Option<SlotId>) {
        let (time_ns, old) = (self.tick(), self.task(thread).slot.get());
        self.task(thread).slot.set(new);
        let change = SlotChange { old, new, time_ns, own_ns: 0 };
        self.send(LifecycleEvent::SlotChanged { task: thread, change });
    }

    fn take_slot(&mut self) -> Option<SlotId> {
        let slot = self.kernel().free_slots.pop()?;
        self.kernel().slots.insert(slot, Box::new(Slot::new()));
        Some(slot)
    }

    pub fn send(&mut self, event: LifecycleEvent) {
        let kernel = &mut self.tracker.kernel;
        kernel.control.lifecycle_events.add(1);
        if self.is_ring_full {
            kernel.control.lifecycle_events_lost.add(1);
        } else {
            kernel.events.push_back(event);
        }
    }

    pub fn tick(&mut self) -> u64 {
        self.kernel().now_ns += 1000;
        self.kernel().now_ns
    }

    /// This makes the process a linked one.
    pub fn set_attach_state(&mut self, pid: u32, state: AttachState) {
        let new_page = || memfd_create("page", MemfdFlags::CLOEXEC).unwrap().into();
        let page = self.control_pages.entry(pid).or_insert_with(new_page);
        page.write_all_at(&state.0.to_ne_bytes(), 0).unwrap();
    }

    pub fn attach_state(&self, pid: u32) -> AttachState {
        self.control_page(pid).unwrap().state
    }

    fn control_page(&self, pid: u32) -> Option<ControlPage> {
        ControlPage::at(self.control_pages.get(&pid)?.try_clone().unwrap(), 0)
    }

    /// Runs the inspector's next job, without letting the tracker see the finding yet.
    pub fn inspect_once(&mut self) -> bool {
        let Some(job) = self.host.borrow_mut().jobs.pop_front() else { return false };
        let rank = |ids: Ids| Some(self.ranks.get(&ids.pid).copied());
        let finding = job.run(rank, |ids| Ok(self.control_page(ids.pid)));
        self.host.borrow_mut().findings.push_back(finding);
        true
    }

    /// Lets the tracker and the inspector work until neither has more to do.
    pub fn settle(&mut self) {
        self.tracker.work();
        while self.inspect_once() {
            self.tracker.work();
        }
    }

    pub fn told(&mut self, session: SessionId) -> Told {
        self.tracker.work();
        let mut told = Told::default();
        for entry in self.aggregators[&session].try_iter() {
            match entry {
                Entry::Moved(_, segment) => told.moved.push(calls(&segment)),
                Entry::Ended(it) => {
                    told.ended.push((it.thread.tid, calls(&it.segment)));
                    told.ranks.push(it.thread.rank);
                }
                Entry::Snapshot(snapshot) => {
                    let live = snapshot.live.iter().map(|it| (it.thread.tid, calls(&it.segment)));
                    told.live = live.collect();
                    told.live.sort_unstable();
                    told.is_final = snapshot.occasion == Occasion::Final;
                    told.losses.extend(snapshot.losses);
                }
                Entry::Stream(batch) => told.streamed += batch.records.len(),
                Entry::Losses(loss, count) => told.losses.add(loss, count),
                Entry::Warning(warning) => told.warnings.push(warning),
                _ => {}
            }
        }
        told
    }

    /// How many handles, private slots and shared slots are not free.
    pub fn in_use(&mut self) -> [usize; 3] {
        self.tracker.work();
        let kernel = self.kernel();
        [
            kernel.tasks.len() - kernel.free_handles.len(),
            kernel.private_slots - kernel.free_slots.len(),
            kernel.shared_slots.values().filter(|&&(_, is_used)| is_used).count(),
        ]
    }
}
