//! What the kernel side knows of a followed thread. Only ktaud and its programs see this.

use crate::accounting::Frames;
use crate::shared::Shared;

/// How many threads can be followed at once.
pub const MAX_TASKS: u32 = 32_768;
/// The kernel's `PID_MAX_LIMIT`: the size of the table from thread id to handle.
pub const MAX_TIDS: u32 = 1 << 22;
/// Entries in each element of that table.
pub const TIDS_PER_PAGE: u32 = 2048;

/// How many perf counters can be read at once.
pub const MAX_COUNTERS: usize = 4;

/// An index into the array of [`Task`]s. 0 is never used.
pub type Handle = u32;

/// A slot's chunk times [`CHUNK_SLOTS`](crate::slot::CHUNK_SLOTS), plus its index there. Chunk 0
/// is never installed, so 0 is no slot.
pub type SlotId = u32;

/// The id of the system call that a kernel thread or an io_uring worker is taken to live in.
pub const KERNEL_WORK: u32 = 0xffe;

/// Bits of [`Task::options`], which children inherit.
pub mod option {
    /// Follow child processes.
    pub const FOLLOW: u32 = 1;
    /// A child process starts with its parent's counters.
    pub const INCLUDE: u32 = 2;
    /// Send every stay to the daemon as well.
    pub const STREAM: u32 = 4;
    /// Stop at an exec that gains privileges.
    pub const GUARDED: u32 = 8;
    /// Wake the daemon for every new process, exec and mapping of code.
    pub const PROMPT: u32 = 16;
    /// It may run probed code, so its client announces each region in the stream.
    pub const ANNOUNCE: u32 = 1 << 12;
    /// Its client tells the daemon of every boundary.
    pub const TRACE: u32 = 1 << 8;
    /// Read the perf counters for it.
    pub const COUNT: u32 = 1 << 9;
}

/// Values of [`Task::silence`].
pub mod silence {
    pub const NONE: u32 = 0;
    /// The launched command has not been executed yet.
    pub const UNTIL_EXEC: u32 = 1;
    /// The client is talking to the daemon.
    pub const OWN_WORK: u32 = 2;
}

/// Bits of [`Task::traits`].
pub mod task_trait {
    /// A seccomp filter does not allow all of the client's system calls unconditionally.
    pub const SANDBOXED: u32 = 1;
    /// It may not read the cycle counter.
    pub const NO_CLOCK: u32 = 2;
    pub const KERNEL_WORKER: u32 = 4;
    /// It was in the kernel when it was adopted.
    pub const PARTIAL: u32 = 8;
    /// It started with a copy of its parent's counters.
    pub const INHERITED: u32 = 16;
}

/// A thread's numbers in the daemon's PID namespace, in its own, and in the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Ids {
    pub pid: u32,
    pub tid: u32,
    pub inner_pid: u32,
    pub inner_tid: u32,
    pub host_pid: u32,
    pub host_tid: u32,
}

/// A task that held a CPU.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Holder {
    /// Of its `task_struct`, which may have been freed since.
    pub address: u64,
    pub identity: HolderIdentity,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HolderIdentity {
    /// In the first PID namespace. 0 for the idle task.
    pub pid: u64,
    pub name: [u64; 2],
}

/// An open call of a probed function. A stack pointer of 0 is none.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ProbedCall {
    pub stack_pointer: u64,
    pub return_address: u64,
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Task {
    /// Of its `task_struct`. Thread ids are reused, and swapped by exec.
    pub address: Shared<u64>,
    pub slot: Shared<SlotId>,
    pub silence: Shared<u32>,
    pub options: Shared<u32>,
    /// Work left for the exit of the current system call.
    pub at_exit: Shared<u32>,
    pub frames: Frames,

    /// Who took or had the CPU when this thread began to wait.
    pub holder: Shared<Holder>,
    /// Its `cfs_rq` when it left the CPU, and how long that had been throttled.
    pub queue: Shared<u64>,
    pub queue_throttled_ns: Shared<u64>,

    /// The innermost first.
    pub probed_calls: [Shared<ProbedCall>; 6],
    /// Keeps an interrupt from reading those while they change.
    pub in_probe: Shared<u32>,

    pub handle: Shared<Handle>,
    /// Its place in the table from thread id to handle.
    pub kernel_tid: Shared<u32>,
    pub session: Shared<u32>,
    pub traits: Shared<u32>,
    /// Its process's first shared slot, through which the kernel side answers the client.
    pub home: Shared<SlotId>,
    /// A shared slot that the daemon has set aside for it.
    pub offered: Shared<SlotId>,
    pub parent_pid: Shared<u32>,
    pub ids: Shared<Ids>,
    pub name: Shared<[u64; 2]>,
    pub started_ns: Shared<u64>,
    /// 0 while it lives.
    pub ended_ns: Shared<u64>,
    pub silent_since_ns: Shared<u64>,
    /// Time spent in [`silence::OWN_WORK`].
    pub own_ns: Shared<u64>,
    /// One more than each perf counter of its CPU when last read for it. 0 if unknown.
    pub counters_read: [Shared<u64>; MAX_COUNTERS],
}

/// The one value through which the daemon steers its programs.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// The session and options of the threads that are adopted next.
    pub session: Shared<u32>,
    pub options: Shared<u32>,
    pub silence: Shared<u32>,
    /// Adopt every task, not just those that are named.
    pub adopt_all: Shared<u32>,
    /// Adopt the tasks that come into the configured cgroup.
    pub watch_cgroup: Shared<u64>,
    /// The daemon's PID namespace and its depth, and the daemon's pid in the first namespace.
    pub namespace: Shared<u64>,
    pub namespace_level: Shared<u32>,
    pub daemon_pid: Shared<u32>,
    /// How many handles have ever been taken from the end of the array.
    pub fresh_handles: Shared<u64>,
    pub adopted: Shared<u64>,
    pub notices: Shared<u64>,
    pub culprits: Shared<u64>,
    pub notices_lost: Shared<u64>,
    pub threads_not_followed: Shared<u64>,
}
