//! Hands the slot and the arena of a thread that has ended on to a later thread of its process.
//!
//! The client keeps both mapped. They may be claimed only once the aggregator has read the arena,
//! which shows by its dropping the file.

use std::sync::Arc;

use ktau_common::id::Handle;
use ktau_common::protocol::{MAX_SPARES, spare_owner};
use ktau_common::task::TaskTraits;

use super::kernel::Kernel;
use super::state::{Tracker, UnreadSpare};
use super::thread::Offer;

impl<K: Kernel> Tracker<K> {
    /// Call when a thread has ended, before it is forgotten.
    pub(super) fn keep_spare(&mut self, handle: Handle) {
        let task = self.kernel.task(handle);
        let Some(thread) = self.threads.get(&handle) else { return };
        let Some(process) = self.processes.get_mut(&thread.pid) else { return };
        let program = &mut process.program;
        if let (Some(slot), Some(arena)) = (&thread.slot, &thread.arena)
            && task.traits.get().contains(TaskTraits::LEFT_SPARE)
            // A thread that an exec has killed can be seen to end after that.
            && let Some(process_slot) = program.process_slot
            && task.process_slot.get() == Some(process_slot)
            && slot.id() != process_slot
            && program.spares.len() < 2 * MAX_SPARES
        {
            program
                .spares
                .insert(slot.id(), Offer { slot: slot.clone(), arena: Arc::clone(arena) });
            let owner = spare_owner(task.ids.get().host_pid, process_slot);
            let (pid, program, slot) = (thread.pid, program.serial, slot.id());
            self.unread_spares.push(UnreadSpare { pid, program, slot, owner });
        }
    }

    pub(super) fn publish_spares(&mut self) {
        self.unread_spares.retain(|unread| {
            let program = self.processes.get(&unread.pid).map(|process| &process.program);
            let program = program.filter(|program| program.serial == unread.program);
            program.and_then(|program| program.spares.get(&unread.slot)).is_some_and(|spare| {
                let is_read = Arc::strong_count(&spare.arena) == 1;
                !(is_read && self.kernel.publish_spare_slot(unread.slot, unread.owner))
            })
        });
    }
}
