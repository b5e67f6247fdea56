//! What the tracker needs of the eBPF programs and their maps.

use std::os::fd::BorrowedFd;

use anyhow::Result;
use ktau_common::id::{Handle, SessionId, SlotId};
use ktau_common::message::{LifecycleEvent, StreamRecord};
use ktau_common::slot::Slot;
use ktau_common::task::{Control, Task};
use ktau_core::GroupSet;
use ktau_core::model::losses::Loss;

use crate::bpf::slots::Owner;
use crate::bpf::{self, hooks};

pub trait Kernel {
    /// The clock of the programs.
    fn now_ns(&self) -> u64;
    fn control(&self) -> &Control;
    fn measured(&self) -> GroupSet;
    fn sees_syscalls(&self) -> bool;
    /// What the hooks have missed since they were attached.
    fn hook_losses(&self) -> Vec<(Loss, u64)>;

    fn next_lifecycle_event(&mut self) -> Option<LifecycleEvent>;
    fn next_stream_record(&mut self) -> Option<StreamRecord>;

    fn task(&self, handle: Handle) -> &Task;
    /// Walks all tasks once, and adopts those of `pids`. True if it adopted any.
    fn adopt(&mut self, pids: &[u32]) -> Result<bool>;
    /// Stops following a thread that is still alive.
    fn unfollow(&self, handle: Handle);
    fn release_handle(&mut self, handle: Handle);

    fn slot(&self, id: SlotId) -> Option<&Slot>;
    fn is_private_slot(&self, id: SlotId) -> bool;
    /// Makes private slots until there are `count`, free or not.
    fn grow_private_slots(&mut self, count: usize) -> Result<()>;
    fn take_shared_slot(&mut self, owner: Owner) -> Result<SlotId>;
    /// The array that holds a shared slot, and the slot's index in it.
    fn slot_location(&self, id: SlotId) -> Option<(BorrowedFd<'_>, u32)>;
    /// Lets a thread of `owner` claim a shared slot, until that is released. False if there is no
    /// room.
    fn publish_spare_slot(&mut self, id: SlotId, owner: u64) -> bool;
    fn release_slot(&mut self, id: SlotId);
    fn remove_shared_slots(&mut self, session: SessionId);
}

impl Kernel for bpf::Kernel {
    fn now_ns(&self) -> u64 {
        self.now_ns()
    }

    fn control(&self) -> &Control {
        self.control()
    }

    fn measured(&self) -> GroupSet {
        self.coverage.measured
    }

    fn sees_syscalls(&self) -> bool {
        self.coverage.sees_syscalls
    }

    fn hook_losses(&self) -> Vec<(Loss, u64)> {
        vec![
            (Loss::ProgramRunsMissed, hooks::missed_runs(&self.programs)),
            (Loss::CpusWithoutFaultHooks, self.coverage.late_cpus()),
        ]
    }

    fn next_lifecycle_event(&mut self) -> Option<LifecycleEvent> {
        self.next_lifecycle_event()
    }

    fn next_stream_record(&mut self) -> Option<StreamRecord> {
        self.next_stream_record()
    }

    fn task(&self, handle: Handle) -> &Task {
        self.task(handle)
    }

    fn adopt(&mut self, pids: &[u32]) -> Result<bool> {
        self.adopt(pids)
    }

    fn unfollow(&self, handle: Handle) {
        self.unfollow(handle);
    }

    fn release_handle(&mut self, handle: Handle) {
        self.release(handle);
    }

    fn slot(&self, id: SlotId) -> Option<&Slot> {
        self.slots.get(id)
    }

    fn is_private_slot(&self, id: SlotId) -> bool {
        self.slots.is_private(id)
    }

    fn grow_private_slots(&mut self, count: usize) -> Result<()> {
        self.slots.grow_private(count)
    }

    fn take_shared_slot(&mut self, owner: Owner) -> Result<SlotId> {
        self.slots.take_shared(owner)
    }

    fn slot_location(&self, id: SlotId) -> Option<(BorrowedFd<'_>, u32)> {
        self.slots.location(id)
    }

    fn publish_spare_slot(&mut self, id: SlotId, owner: u64) -> bool {
        self.slots.publish_spare(id, owner)
    }

    fn release_slot(&mut self, id: SlotId) {
        self.slots.release(id);
    }

    fn remove_shared_slots(&mut self, session: SessionId) {
        self.slots.forget_session(session);
    }
}
