//! The supply of slots, in arrays that are made as they are needed.
//!
//! Every thread starts in a private slot, which only the daemon can see. A thread whose client
//! registers moves to a shared one, in an array that holds the threads of one [`Owner`] alone: a
//! descriptor shows all of its array and cannot be taken back.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aya::maps::{Array, IterableMap, MapData, Queue};
use ktau_common::id::{SessionId, SlotId};
use ktau_common::slot::{CHUNK_SLOTS, MAX_CHUNKS, SLOT_BYTES, Slot};
use rustix::mm::ProtFlags;

use super::raw::{self, Mapped};

const BPF_F_MMAPABLE: u32 = 1 << 10;

/// Whose threads may see one another's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub session: SessionId,
    /// The real, effective and saved user ids, and the effective group.
    pub credentials: [u32; 4],
}

struct Chunk {
    descriptor: OwnedFd,
    slots: Mapped<Slot>,
    owner: Option<Owner>,
}

pub struct Slots {
    outer: Arc<OwnedFd>,
    free_private: Queue<MapData, u32>,
    private_count: usize,
    spares: aya::maps::HashMap<MapData, u32, u64>,
    free_shared: HashMap<Owner, VecDeque<SlotId>>,
    /// Chunk 0 stays empty, so that 0 is no slot.
    chunks: Vec<Option<Chunk>>,
    /// Chunks whose removal may still be under way, oldest first.
    removed: VecDeque<(usize, std::thread::JoinHandle<()>)>,
}

impl Slots {
    pub fn new(
        outer: OwnedFd,
        free_private: Queue<MapData, u32>,
        spares: aya::maps::HashMap<MapData, u32, u64>,
    ) -> Self {
        Self {
            outer: Arc::new(outer),
            free_private,
            private_count: 0,
            spares,
            free_shared: HashMap::new(),
            chunks: vec![None],
            removed: VecDeque::new(),
        }
    }

    pub fn get(&self, id: SlotId) -> Option<&Slot> {
        self.chunk(id)?.slots.get((id.get() % CHUNK_SLOTS) as usize)
    }

    /// The array that holds a slot, and the slot's index in it.
    pub fn location(&self, id: SlotId) -> Option<(BorrowedFd<'_>, u32)> {
        Some((self.chunk(id)?.descriptor.as_fd(), id.get() % CHUNK_SLOTS))
    }

    pub fn is_private(&self, id: SlotId) -> bool {
        self.chunk(id).is_some_and(|chunk| chunk.owner.is_none())
    }

    /// Makes private slots until there are `count`, free or not.
    pub fn grow_private(&mut self, count: usize) -> Result<()> {
        while self.private_count < count {
            for id in self.add_chunk(None)? {
                self.free_private.push(id.get(), 0)?;
                self.private_count += 1;
            }
        }
        Ok(())
    }

    pub fn take_shared(&mut self, owner: Owner) -> Result<SlotId> {
        if self.free_shared.get(&owner).is_none_or(VecDeque::is_empty) {
            let ids = self.add_chunk(Some(owner))?;
            self.free_shared.entry(owner).or_default().extend(ids);
        }
        self.free_shared.get_mut(&owner).and_then(VecDeque::pop_front).context("no free slot")
    }

    /// False if the table of spares is full.
    pub fn publish_spare(&mut self, id: SlotId, owner: u64) -> bool {
        self.spares.insert(id.get(), owner, 0).is_ok()
    }

    pub fn release(&mut self, id: SlotId) {
        if !self.is_private(id) {
            // Most are no spares.
            let _ = self.spares.remove(&id.get());
        }
        match self.chunk(id).map(|chunk| chunk.owner) {
            Some(Some(owner)) => self.free_shared.entry(owner).or_default().push_back(id),
            // The queue has room for more slots than there can be threads.
            Some(None) => _ = self.free_private.push(id.get(), 0),
            None => {}
        }
    }

    /// Gives up a session's arrays. They are never used again, since its clients may keep them.
    pub fn forget_session(&mut self, session: SessionId) {
        self.free_shared.retain(|owner, _| owner.session != session);
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            if chunk
                .take_if(|chunk| chunk.owner.is_some_and(|owner| owner.session == session))
                .is_some()
            {
                let outer = Arc::clone(&self.outer);
                let removal = std::thread::Builder::new()
                    .spawn(move || _ = raw::unset(outer.as_fd(), index as u32));
                self.removed.extend(removal.map(|removal| (index, removal)));
            }
        }
    }

    fn chunk(&self, id: SlotId) -> Option<&Chunk> {
        self.chunks.get((id.get() / CHUNK_SLOTS) as usize)?.as_ref()
    }

    fn add_chunk(&mut self, owner: Option<Owner>) -> Result<impl Iterator<Item = SlotId> + use<>> {
        let array = Array::<MapData, [u64; SLOT_BYTES / 8]>::create(CHUNK_SLOTS, BPF_F_MMAPABLE)
            .context("no kernel memory for more threads' counters")?;
        let descriptor = array.map().fd().as_fd().try_clone_to_owned()?;
        raw::freeze(descriptor.as_fd())?;
        // SAFETY: the array was just made for that many slots, which are integers in cells.
        let slots =
            unsafe { Mapped::new(descriptor.as_fd(), CHUNK_SLOTS as usize, ProtFlags::READ) }?;
        let index = match self.removed.pop_front_if(|(_, removal)| removal.is_finished()) {
            Some((index, _)) => index,
            None if self.chunks.len() < MAX_CHUNKS as usize => {
                self.chunks.push(None);
                self.chunks.len() - 1
            }
            None => return Err(anyhow!("all {MAX_CHUNKS} arrays of counters are in use")),
        };
        self.install(index as u32, descriptor.try_clone()?)?;
        self.chunks[index] = Some(Chunk { descriptor, slots, owner });
        Ok((index as u32 * CHUNK_SLOTS..(index as u32 + 1) * CHUNK_SLOTS).filter_map(SlotId::new))
    }

    /// The update takes effect at once, but then sleeps through a grace period of RCU, for tens of
    /// milliseconds. A thread of its own sits that out.
    fn install(&self, index: u32, array: OwnedFd) -> Result<()> {
        let outer = Arc::clone(&self.outer);
        let update = std::thread::Builder::new()
            .spawn(move || raw::set(outer.as_fd(), index, array.as_raw_fd() as u32))?;
        while !raw::is_set(self.outer.as_fd(), index) {
            if update.is_finished() {
                return Ok(update.join().map_err(|_| anyhow!("installing an array failed"))??);
            }
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
        Ok(())
    }
}
