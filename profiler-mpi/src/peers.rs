//! Turns the ranks of communicators and windows into those of `MPI_COMM_WORLD`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::HashMap;
use ktau_core::engine::mpi::NO_PEER;
use ktau_preload::Recorder;
use ktau_preload::arch::call_with;

use crate::abi::{Abi, Handle, ask};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Comm(Handle),
    Win(Handle),
}

/// The processes that a rank in a call can mean: on an intercommunicator, the remote ones.
pub struct Group {
    handle: Handle,
    pub size: usize,
    pub is_inter: bool,
    /// This process's rank in a communicator, and the size of its local group.
    pub rank: usize,
    pub local_size: usize,
    /// Each world rank plus 2, or 1 for none, or 0 until it is needed. Translating all of them takes
    /// quadratic time in Open MPI.
    world_ranks: Box<[AtomicU32]>,
}

/// `MPI_COMM_WORLD` takes no lock and no count of references.
#[derive(Clone)]
pub enum Peers {
    World(&'static Group),
    Other(Arc<Group>),
}

static WORLD: OnceLock<Group> = OnceLock::new();

fn known() -> MutexGuard<'static, HashMap<Owner, Arc<Group>>> {
    static KNOWN: LazyLock<Mutex<HashMap<Owner, Arc<Group>>>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it once MPI is initialised.
pub fn learn_world(abi: &Abi) -> Option<&'static Group> {
    // SAFETY: this communicator is always valid.
    let world = unsafe { Group::ask(abi, Owner::Comm(abi.comm_world)) }?;
    Some(WORLD.get_or_init(|| world))
}

/// Its handle may next stand for another.
pub fn forget(owner: Owner) {
    // Freeing the group calls MPI, which must not happen under the lock.
    let group = known().remove(&owner);
    drop(group);
}

impl Peers {
    /// # Safety
    ///
    /// The handle must be valid or null.
    #[inline]
    pub unsafe fn of(abi: &Abi, recorder: Recorder, owner: Owner) -> Option<Self> {
        if owner == Owner::Comm(abi.comm_world) {
            return WORLD.get().map(Self::World);
        }
        if owner == Owner::Comm(abi.comm_null) || owner == Owner::Win(abi.win_null) {
            return None;
        }
        let group = known().get(&owner).cloned();
        let learn = || {
            // SAFETY: the caller vouches for the handle.
            let group = Arc::new(unsafe { Group::ask(abi, owner) }?);
            let replaced = known().insert(owner, Arc::clone(&group));
            drop(replaced);
            Some(group)
        };
        group.or_else(|| recorder.unrecorded(learn)).map(Self::Other)
    }

    /// [`NO_PEER`] for a process of another world, as after `MPI_Comm_spawn`.
    #[inline]
    pub fn world_rank(&self, rank: usize) -> u32 {
        let Self::Other(group) = self else { return rank as u32 };
        let Some(known) = group.world_ranks.get(rank) else { return NO_PEER };
        if known.load(Relaxed) == 0 {
            known.store(group.translate(rank).map_or(1, |rank| rank + 2), Relaxed);
        }
        known.load(Relaxed).checked_sub(2).unwrap_or(NO_PEER)
    }

    /// The first member, the last, and their number.
    #[inline]
    pub fn members(&self) -> [u32; 3] {
        [self.world_rank(0), self.world_rank(self.size.saturating_sub(1)), self.size as u32]
    }
}

impl std::ops::Deref for Peers {
    type Target = Group;

    fn deref(&self) -> &Group {
        match self {
            Self::World(group) => group,
            Self::Other(group) => group,
        }
    }
}

impl Group {
    unsafe fn ask(abi: &Abi, owner: Owner) -> Option<Self> {
        let functions = &abi.functions;
        // SAFETY: the caller vouches for the handle, and each function takes one of its kind.
        unsafe {
            let number = |function, handle| usize::try_from(ask::<c_int>(function, handle)?).ok();
            let (handle, is_inter, rank, local_size) = match owner {
                Owner::Win(win) => (ask(functions.win_get_group, win)?, false, 0, 0),
                Owner::Comm(comm) => {
                    let is_inter = number(functions.comm_test_inter, comm)? != 0;
                    let rank = number(functions.comm_rank, comm)?;
                    let local_size = number(functions.comm_size, comm)?;
                    let group =
                        if is_inter { functions.comm_remote_group } else { functions.comm_group };
                    (ask(group, comm)?, is_inter, rank, local_size)
                }
            };
            let size = number(functions.group_size, handle)?;
            let translated = if owner == Owner::Comm(abi.comm_world) { 0 } else { size };
            let world_ranks = (0..translated).map(|_| AtomicU32::new(0)).collect();
            Some(Self { handle, size, is_inter, rank, local_size, world_ranks })
        }
    }

    #[cold]
    fn translate(&self, rank: usize) -> Option<u32> {
        let (from, mut to): (c_int, c_int) = (rank as c_int, -1);
        let (from_at, to_at) = ((&raw const from) as usize, (&raw mut to) as usize);
        let arguments = [self.handle, 1, from_at, WORLD.get()?.handle, to_at];
        // SAFETY: both groups are held, and the rank is one of the first's.
        unsafe { call_with(Abi::get()?.functions.group_translate_ranks, arguments) };
        to.try_into().ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(abi) = Abi::get() {
            // SAFETY: the group is this one's own. Only wrapped calls drop it, so MPI is running.
            unsafe { call_with(abi.functions.group_free, [(&raw mut self.handle) as usize]) };
        }
    }
}
