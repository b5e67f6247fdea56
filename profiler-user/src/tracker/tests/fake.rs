//! Stand-ins for the eBPF side and for /proc. They panic on a misuse that the real ones would let
//! corrupt a profile, such as freeing a slot twice.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use anyhow::Result;
use ktau_common::id::{Handle, SessionId, SlotId};
use ktau_common::message::{LifecycleEvent, RegistrationRequest, StreamRecord};
use ktau_common::slot::Slot;
use ktau_common::task::{Control, Ids, Task};
use ktau_core::GroupSet;
use ktau_core::model::losses::Loss;

use crate::bpf::slots::Owner;
use crate::tracker::host::Host;
use crate::tracker::inspector::{Finding, Job};
use crate::tracker::kernel::Kernel;
use crate::tracker::reply::ReplySocket;

const FIRST_SHARED_SLOT: u32 = 100_000;

pub struct FakeKernel {
    pub now_ns: u64,
    pub control: Control,
    pub events: VecDeque<LifecycleEvent>,
    pub stream: VecDeque<StreamRecord>,
    pub tasks: BTreeMap<Handle, Task>,
    pub followed: RefCell<BTreeSet<Handle>>,
    /// The last one that was freed is taken first, so that tests meet reuse at once.
    pub free_handles: Vec<Handle>,
    pub free_slots: Vec<SlotId>,
    pub private_slots: usize,
    /// Those that have ever been used.
    pub slots: HashMap<SlotId, Box<Slot>>,
    /// Each with its owner, and whether it is in use.
    pub shared_slots: BTreeMap<SlotId, (Owner, bool)>,
    pub spare_slots: BTreeSet<SlotId>,
    array: File,
}

impl FakeKernel {
    pub fn new() -> Self {
        Self {
            now_ns: 1,
            control: Control::default(),
            events: VecDeque::new(),
            stream: VecDeque::new(),
            tasks: BTreeMap::new(),
            followed: RefCell::default(),
            free_handles: Vec::new(),
            free_slots: Vec::new(),
            private_slots: 0,
            slots: HashMap::new(),
            shared_slots: BTreeMap::new(),
            spare_slots: BTreeSet::new(),
            array: File::open("/dev/null").unwrap(),
        }
    }
}

impl Kernel for FakeKernel {
    fn now_ns(&self) -> u64 {
        self.now_ns
    }

    fn control(&self) -> &Control {
        &self.control
    }

    fn sees_syscalls(&self) -> bool {
        true
    }

    fn measured(&self) -> GroupSet {
        GroupSet::ALL
    }

    fn hook_losses(&self) -> Vec<(Loss, u64)> {
        Vec::new()
    }

    fn next_lifecycle_event(&mut self) -> Option<LifecycleEvent> {
        self.events.pop_front()
    }

    fn next_stream_record(&mut self) -> Option<StreamRecord> {
        self.stream.pop_front()
    }

    fn task(&self, handle: Handle) -> &Task {
        &self.tasks[&handle]
    }

    fn adopt(&mut self, _: &[u32]) -> Result<bool> {
        Ok(!self.events.is_empty())
    }

    fn unfollow(&self, handle: Handle) {
        self.followed.borrow_mut().remove(&handle);
    }

    fn release_handle(&mut self, handle: Handle) {
        assert!(!self.followed.borrow().contains(&handle), "handle {handle} is still in use");
        assert!(!self.free_handles.contains(&handle), "handle {handle} is freed twice");
        self.free_handles.push(handle);
    }

    fn slot(&self, id: SlotId) -> Option<&Slot> {
        self.slots.get(&id).map(Box::as_ref)
    }

    fn is_private_slot(&self, id: SlotId) -> bool {
        id.get() < FIRST_SHARED_SLOT
    }

    fn grow_private_slots(&mut self, count: usize) -> Result<()> {
        while self.private_slots < count {
            self.private_slots += 1;
            self.free_slots.insert(0, SlotId::new(self.private_slots as u32).unwrap());
        }
        Ok(())
    }

    fn take_shared_slot(&mut self, owner: Owner) -> Result<SlotId> {
        let free = self.shared_slots.iter().find(|&(_, &state)| state == (owner, false));
        let fresh = self.shared_slots.keys().last().map_or(FIRST_SHARED_SLOT, |id| id.get() + 1);
        let id = free.map_or(SlotId::new(fresh).unwrap(), |(&id, _)| id);
        self.shared_slots.insert(id, (owner, true));
        Ok(id)
    }

    fn slot_location(&self, id: SlotId) -> Option<(BorrowedFd<'_>, u32)> {
        Some((self.array.as_fd(), id.get()))
    }

    fn publish_spare_slot(&mut self, id: SlotId, _: u64) -> bool {
        assert!(self.spare_slots.insert(id), "slot {id} is published twice");
        true
    }

    fn release_slot(&mut self, id: SlotId) {
        self.spare_slots.remove(&id);
        let mut followed = self.followed.borrow().clone().into_iter();
        assert!(followed.all(|it| self.task(it).slot.get() != Some(id)), "slot {id} is in use");
        if self.is_private_slot(id) {
            assert!(!self.free_slots.contains(&id), "slot {id} is freed twice");
            self.free_slots.push(id);
        } else {
            let (_, is_used) = self.shared_slots.get_mut(&id).expect("its array is still there");
            assert!(std::mem::take(is_used), "slot {id} is freed twice");
        }
    }

    fn remove_shared_slots(&mut self, session: SessionId) {
        self.shared_slots.retain(|_, (owner, _)| owner.session != session);
    }
}

#[derive(Default)]
pub struct HostState {
    /// These wait until the test runs them.
    pub jobs: VecDeque<Job>,
    pub findings: VecDeque<Finding>,
    /// The clients' ends of their sockets.
    pub sockets: Vec<UnixStream>,
}

pub struct FakeHost(pub Rc<RefCell<HostState>>);

impl Host for FakeHost {
    fn cgroup_path(&self, _: u64) -> Option<String> {
        None
    }

    fn thread_name(&self, _: Ids) -> Option<String> {
        None
    }

    fn runtime_ns(&self, _: Ids) -> Option<u64> {
        None
    }

    fn peak_rss_bytes(&self, _: Ids) -> Option<u64> {
        None
    }

    fn affinity(&self, _: Ids) -> Option<String> {
        None
    }

    fn credentials(&self, _: Ids) -> Result<[u32; 4]> {
        Ok([1000; 4])
    }

    fn steal_ns(&self) -> Option<u64> {
        None
    }

    fn take_socket(&self, _: Ids, _: RegistrationRequest) -> Result<ReplySocket> {
        let (ours, theirs) = UnixStream::pair()?;
        self.0.borrow_mut().sockets.push(theirs);
        Ok(ReplySocket(ours.into()))
    }

    fn inspect(&mut self, _: SessionId, job: Job) {
        self.0.borrow_mut().jobs.push_back(job);
    }

    fn next_finding(&mut self) -> Option<Finding> {
        self.0.borrow_mut().findings.pop_front()
    }
}
