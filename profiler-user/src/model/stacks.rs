//! What passes between the tracker, the recorder of stacks and an aggregator.

use std::fs::File;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ktau_common::id::{Handle, SessionId};
use ktau_common::slot::Reading;
use ktau_common::stack::StackId;
use ktau_common::stack::costs::StackCost;
use ktau_common::wait::ThreadWait;
use ktau_core::Key;
use ktau_unwind::{Frame, PerfMap};

use super::quota::MemoryQuota;
use super::waits::{RawWaits, WaitOptions, WaitQuery};
use crate::os::user::User;

/// How a session records stacks.
#[derive(Clone)]
pub struct StackOptions {
    pub samples_per_second: u32,
    /// Also in the threads that record regions.
    pub beside_functions: bool,
    /// Files and memory are read with this user's rights alone.
    pub reader: Option<User>,
    /// For the tables of its files and of its living processes.
    pub quota: MemoryQuota,
    /// What recognising a stack adds to an entry into the kernel. `None` for the session that
    /// measures this, whose stacks nobody wants.
    pub entry_ps: Option<u64>,
    /// Each query gets only what happened since the thread's last.
    pub by_interval: bool,
    /// Without the hooks on system calls, only `/proc` tells what a process has mapped.
    pub sees_mappings: bool,
}

/// The recorder of stacks, waits and command lines, as the tracker sees it.
pub trait StackSource {
    /// For a session with stacks, before it adopts anything.
    fn begin_session(&mut self, id: SessionId, options: StackOptions) -> anyhow::Result<()>;
    /// Likewise for a session with waits, after that.
    fn begin_waits(&mut self, id: SessionId, options: WaitOptions) -> anyhow::Result<()>;
    /// Deals with the records that were sent before now.
    fn drain(&mut self);
    /// Returns once those of a session have been unwound.
    fn await_unwinding(&mut self, session: SessionId);
    /// The thread records regions in that memory from now on.
    fn records_regions(&mut self, session: SessionId, handle: Handle, arena: Arc<File>);
    /// The timers disturb the whole machine, so they run only while a thread has a use for them.
    fn set_needs_samples(&mut self, session: SessionId, needs_samples: bool);
    fn cached_costs(&self, session: SessionId, handle: Handle) -> CachedCosts;
    /// The thread's stacks up to the moment of `thread.cached`, if its session records any.
    fn stacks(&mut self, thread: StackQuery) -> Option<PendingStacks>;
    /// `None` if the session records no waits.
    fn wait_state(&self, session: SessionId, handle: Handle) -> Option<ThreadWait>;
    fn waits(&mut self, thread: WaitQuery) -> Option<Pending<RawWaits>>;
    fn command_line(&self, pid: u32) -> Option<Vec<String>>;
    fn end_process(&mut self, pid: u32);
    fn end_session(&mut self, session: SessionId);
}

/// What the kernel held of a thread's costs at one moment.
#[derive(Clone, Default)]
pub struct CachedCosts {
    pub current: StackId,
    pub costs: Vec<StackCost>,
    /// How many entries had been evicted before that.
    pub evictions: u64,
    pub events_lost: u64,
    /// What the daemon itself has dropped since the session's last query.
    pub events_dropped: u64,
    /// The thread has registered to record regions, and has had no stacks since.
    pub is_paused: bool,
}

pub struct StackQuery {
    pub session: SessionId,
    pub handle: Handle,
    pub pid: u32,
    pub has_ended: bool,
    pub cached: CachedCosts,
    /// The spans that it was in the middle of, at its current stack.
    pub open: Vec<(Key, Reading)>,
}

/// A thread's stacks or waits, which the worker may still be at. Of its clones, one gets them.
pub struct Pending<T> {
    receiver: Arc<Mutex<Receiver<T>>>,
    is_stuck: Arc<AtomicBool>,
}

pub type PendingStacks = Pending<RawStacks>;

impl<T> Clone for Pending<T> {
    fn clone(&self) -> Self {
        Self { receiver: Arc::clone(&self.receiver), is_stuck: Arc::clone(&self.is_stuck) }
    }
}

impl<T> Pending<T> {
    /// A file system that hangs must not keep the threads' totals from being written.
    const TIMEOUT: Duration = Duration::from_secs(20);

    /// A session's threads share `is_stuck`, so that only one of them waits for the timeout.
    pub fn new(receiver: Receiver<T>, is_stuck: Arc<AtomicBool>) -> Self {
        Self { receiver: Arc::new(Mutex::new(receiver)), is_stuck }
    }

    /// `None` if the worker is stuck or gone.
    pub fn wait(self) -> Option<T> {
        let timeout = if self.is_stuck.load(Relaxed) { Duration::ZERO } else { Self::TIMEOUT };
        let stacks = self.receiver.lock().ok()?.recv_timeout(timeout).ok();
        self.is_stuck.store(stacks.is_none(), Relaxed);
        stacks
    }
}

/// A thread's costs by paths of frames that have no names yet.
#[derive(Default)]
pub struct RawStacks {
    /// A path is an index into these, after the three that [`RawStacks::FIRST_FRAME`] counts. Each
    /// is an earlier path and one more frame.
    pub paths: Vec<(u32, Frame)>,
    pub spans: Vec<(u32, Key, Reading)>,
    /// Each with whether they were taken in the kernel.
    pub samples: Vec<(u32, u64, bool)>,
    pub perf_map: Option<Arc<PerfMap>>,
    /// Spans and samples whose stack did not reach the daemon.
    pub lost: u64,
    /// Spans and samples whose stack was shortened, for want of room.
    pub folded: u64,
    /// Spans and samples whose stack lacks some of an interpreter's frames.
    pub unread: u64,
    /// Stacks are kept even if the thread has functions.
    pub beside_functions: bool,
    /// See [`CachedCosts::is_paused`].
    pub is_paused: bool,
    pub entry_ps: u64,
    pub warnings: Vec<String>,
}

impl RawStacks {
    /// Where the stacks that reached their root begin.
    pub const WHOLE: u32 = 0;
    /// Where the others do.
    pub const CUT: u32 = 1;
    /// A thread that had run no code of its own.
    pub const EMPTY: u32 = 2;
    pub const FIRST_FRAME: u32 = 3;
}
