//! What is known of requests and matched messages. A receive's source and size are known only when
//! it completes, and a persistent send is counted each time that it starts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use ktau_core::os::tool_interface::{Direction, Region};

use crate::abi::Handle;
use crate::peers::Peers;

#[derive(Clone)]
pub enum Operation {
    Receive(Peers),
    File(Direction),
    Send { peer: u32, bytes: u64 },
}

#[derive(Clone)]
pub struct Request {
    pub operation: Operation,
    /// The function that started it. `None` while a persistent one is inactive.
    pub function: Option<Region>,
    pub is_persistent: bool,
    /// Another thread may get the same handle as soon as MPI has completed this request.
    serial: u64,
}

#[derive(Default)]
pub struct Requests {
    requests: HashMap<Handle, Request>,
    serial: u64,
    /// The peers of what `MPI_Mprobe` has matched.
    pub messages: HashMap<Handle, Peers>,
}

static IS_USED: AtomicBool = AtomicBool::new(false);

/// Call nothing of MPI's while this is held. Dropping the last [`Peers`] of a group does.
pub fn lock() -> MutexGuard<'static, Requests> {
    static REQUESTS: LazyLock<Mutex<Requests>> = LazyLock::new(Mutex::default);
    REQUESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// False if there has never been one.
pub fn any() -> bool {
    IS_USED.load(Relaxed)
}

/// Without a function it is persistent.
pub fn add(handle: Handle, operation: Operation, function: Option<Region>) {
    IS_USED.store(true, Relaxed);
    let mut all = lock();
    all.serial += 1;
    let request =
        Request { operation, function, is_persistent: function.is_none(), serial: all.serial };
    let replaced = all.requests.insert(handle, request);
    drop((all, replaced));
}

impl Requests {
    pub fn get(&mut self, handle: Handle) -> Option<&mut Request> {
        self.requests.get_mut(&handle)
    }

    pub fn remove(&mut self, handle: Handle) -> Option<Request> {
        self.requests.remove(&handle)
    }

    /// `request` is a copy from before it completed, and so keeps its peers alive.
    pub fn complete(&mut self, handle: Handle, request: &Request) {
        match self.get(handle).filter(|known| known.serial == request.serial) {
            Some(known) if known.is_persistent => known.function = None,
            Some(_) => _ = self.remove(handle),
            None => {}
        }
    }
}
