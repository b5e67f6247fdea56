//! What passes between the tracker, the recorder of waits and an aggregator.

use std::hash::{Hash, Hasher};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use ktau_common::id::{Handle, SessionId};
use ktau_common::slot::Reading;
use ktau_common::wait::{ThreadWait, WaitFlags};
use ktau_core::Key;
use ktau_core::engine::OwnedSite;
use ktau_core::model::waits::WaitKind;
use ktau_unwind::{Frame, PerfMap};

use super::quota::MemoryQuota;
use crate::os::user::User;

/// The object of a wait for Python's global interpreter lock.
pub const GIL: &str = "GIL";

/// How a session records waits.
#[derive(Clone)]
pub struct WaitOptions {
    /// If set, only this user's tasks are named as wakers.
    pub names_only_of: Option<u32>,
    /// Keep many single waits, since slow calls will claim theirs.
    pub has_slow_calls: bool,
    /// Files are read with this user's rights alone.
    pub reader: Option<User>,
    pub quota: MemoryQuota,
    /// Each query gets only what happened since the thread's last.
    pub by_interval: bool,
    pub recent: Option<Sender<RecentWaits>>,
}

/// Long waits that have just ended, for triggers.
pub type RecentWaits = Vec<(Handle, RawSingle)>;

pub struct WaitQuery {
    pub session: SessionId,
    pub handle: Handle,
    pub pid: u32,
    pub tid: u32,
    pub has_ended: bool,
    /// When the thread was read, and its state and the sleep that it was in at that moment.
    pub now_ns: u64,
    pub state: ThreadWait,
    pub open: Option<(Key, Reading)>,
    /// What the daemon itself has dropped since the session's last query.
    pub events_dropped: u64,
}

/// A value that is kept once, and so is compared by its address.
#[derive(Debug)]
pub struct Interned<T>(pub Arc<T>);

impl<T> Interned<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }

    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl<T> std::ops::Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Where a thread was. Lists have the innermost first.
pub enum RawPlace {
    Stack {
        pid: u32,
        frames: Vec<Frame>,
    },
    /// They are filled in once the memory of the thread's client is known.
    Regions(OnceLock<Vec<OwnedSite>>),
    Probe(u32),
}

/// A file, a socket, a pipe or a static lock.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RawObject {
    pub name: String,
    pub kind: WaitKind,
    pub role: ObjectRole,
}

/// What it means to wait for input from an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectRole {
    /// The thread needs it: a regular file, or a server that the thread has connected to.
    Supplier,
    /// Work comes from there: a listening or accepted socket.
    Client,
    /// Either: a pipe, a terminal, an eventfd.
    Channel,
}

#[derive(PartialEq, Eq, Hash)]
pub enum RawWaker {
    Task {
        name: String,
        pid: u32,
        tid: u32,
        is_exiting: bool,
        /// If the session follows it.
        handle: Option<Handle>,
        place: Option<Interned<RawPlace>>,
    },
    Interrupt(Key),
    Disk(String),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RawReason {
    pub place: Option<Interned<RawPlace>>,
    /// See [`Key::routine`].
    pub routine: u32,
    pub flags: WaitFlags,
    pub object: Option<Arc<RawObject>>,
    pub waker: Option<Arc<RawWaker>>,
    /// The kernel's functions, the innermost first.
    pub site: Option<Interned<Vec<String>>>,
    /// There was no room for its waker, and perhaps for its object and its place.
    pub is_folded: bool,
    /// It is that of a long system call, most of which was no single wait.
    pub is_busy_call: bool,
}

/// See [`Step`](ktau_core::model::waits::Step).
#[derive(Clone)]
pub struct RawStep {
    pub reason: Interned<RawReason>,
    pub time_ns: u64,
    pub queued_ns: u64,
}

pub type RawChain = Vec<RawStep>;

#[derive(Clone, Default)]
pub struct RawRow {
    pub calls: u64,
    pub time_ns: u64,
    pub max_ns: u64,
    /// The sums of its waits' chains, for the longest few.
    pub chains: Vec<RawChain>,
}

/// One wait or system call.
#[derive(Clone)]
pub struct RawSingle {
    pub reason: Interned<RawReason>,
    pub end_ns: u64,
    pub time_ns: u64,
    pub chain: RawChain,
}

impl RawSingle {
    pub fn start_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.time_ns)
    }
}

/// A routine and its object, which is `None` where there was no room.
pub type IoKey = (u32, Option<Arc<RawObject>>);
/// Calls, bytes and time.
pub type Traffic = [u64; 3];

/// A thread's waits, errors and I/O, with frames and keys that have no names yet.
#[derive(Default)]
pub struct RawWaits {
    pub rows: Vec<(Interned<RawReason>, RawRow)>,
    pub longest: Vec<RawSingle>,
    /// The reason of each is that of the wait which took most of it, if one did.
    pub longest_syscalls: Vec<RawSingle>,
    /// For slow calls to claim.
    pub kept: Vec<RawSingle>,
    /// By routine and errno.
    pub errors: Vec<((u32, u64), u64)>,
    pub io: Vec<(IoKey, Traffic)>,
    /// That of the thread's own process.
    pub perf_map: Option<Arc<PerfMap>>,
    /// Events that did not reach the daemon, or whose object or waker did not.
    pub lost: u64,
    pub waits_folded: u64,
    pub io_folded: u64,
}
