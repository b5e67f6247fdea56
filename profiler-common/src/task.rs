//! What the kernel side knows of a followed thread. Only ktaud and its programs see this.

use crate::accounting::Frames;
use crate::blame::{CpuLog, Waiter};
use crate::group::KeyFilter;
use crate::id::{Handle, SessionId, SlotId};
use crate::shared::Shared;

/// How many threads can be followed at once.
pub const MAX_TASKS: u32 = 32_768;
/// The kernel's `PID_MAX_LIMIT`: the size of the table from thread id to handle.
pub const MAX_TIDS: u32 = 1 << 22;
/// Entries in each element of that table.
pub const TIDS_PER_PAGE: u32 = 2048;

/// How many perf counters can be read at once.
pub const MAX_COUNTERS: usize = 4;

/// The id of the system call that a kernel thread or an io_uring worker is taken to live in.
pub const KERNEL_WORK: u32 = 0xffe;

bitflags::bitflags! {
    /// How a thread is followed. Children inherit these, and clients see their numbers.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct TaskOptions: u32 {
        /// Follow child processes.
        const FOLLOW = 1;
        /// A child process starts with its parent's counters.
        const INCLUDE = 2;
        /// Send every kernel span to the daemon as well.
        const STREAM = 4;
        /// Stop at an exec that gains privileges.
        const GUARDED = 8;
        /// Wake the daemon for every new process, exec and mapping of code.
        const PROMPT = 16;
        /// It may run probed code, so its client announces each region in the stream.
        const ANNOUNCE = 1 << 12;
        /// Its client tells the daemon of every boundary.
        const TRACE = 1 << 8;
        /// Read the perf counters for it.
        const COUNT = 1 << 9;
        /// Add up its spans by stack as well.
        const STACKS = 1 << 16;
        /// Note what it waits for and who wakes it, and count its errors.
        const WAITS = 1 << 17;
        /// With that, add up its I/O by file.
        const IO = 1 << 18;
    }
}

/// Whether a thread's kernel events are counted just now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum TaskState {
    #[default]
    Counting = 0,
    /// The launched command has not been executed yet.
    AwaitingExec,
    /// The client is talking to the daemon.
    Registering,
}

/// Work that is left for the exit of the current system call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum ExitWork {
    #[default]
    Nothing = 0,
    ClassifySocket,
    CheckSandbox,
    ForbidClock,
    EndVfork,
    AnnounceCode,
    NameReadyFile,
}

bitflags::bitflags! {
    /// What has been found out about a thread.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct TaskTraits: u32 {
        /// A seccomp filter does not allow all of the client's system calls unconditionally.
        const SANDBOXED = 1;
        /// It may not read the cycle counter.
        const NO_CLOCK = 2;
        const KERNEL_WORKER = 4;
        /// It was in the kernel when it was adopted.
        const PARTIAL = 8;
        /// It started with a copy of its parent's counters.
        const INHERITED = 16;
        /// Its client has kept its slot and its arena mapped for a later thread.
        const LEFT_SPARE = 1 << 8;
    }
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

/// Who held a CPU. The threads of a process that share a name are one holder.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Holder {
    /// In the first PID namespace. 0 for the idle task. For all tasks of one name in a cgroup, that
    /// cgroup's id with all its bits inverted.
    pub pid: u64,
    pub name: [u64; 2],
}

impl Holder {
    /// `==` would call `memcmp`, which eBPF does a byte at a time.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        (self.pid ^ other.pid) | (self.name[0] ^ other.name[0]) | (self.name[1] ^ other.name[1])
            == 0
    }
}

#[repr(C)]
pub struct KnownHolder {
    pub holder: Shared<Holder>,
    /// Its id as a [`culprit`](crate::key::culprit).
    pub id: Shared<u32>,
}

/// What the kernel side knows of a CPU.
#[repr(C)]
pub struct Cpu {
    /// The `task_struct` that was last seen to get it, and that task's pid. 0 at first.
    pub running: Shared<u64>,
    pub running_pid: Shared<u32>,
    /// A turn that ended unseen and is not in the log yet: its culprit, and its end or 0.
    pub before_unseen_switch: Shared<u32>,
    pub unseen_switch_ns: Shared<u64>,
    pub log: CpuLog,
    /// Spares most turns a look-up in the table of all culprits.
    pub recent_holders: [KnownHolder; 16],
}

/// An open call of a probed function. A stack pointer of 0 is none.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ProbedCall {
    pub stack_pointer: u64,
    pub return_address: u64,
    /// The daemon's number for the probe at its entry.
    pub point: u32,
    /// The low half of the frame pointer at its entry. 0 unless it makes a frame record.
    pub outer_frame: u32,
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Task {
    /// Of its `task_struct`. Thread ids are reused, and swapped by exec.
    pub address: Shared<u64>,
    pub slot: Shared<Option<SlotId>>,
    pub state: Shared<TaskState>,
    pub options: Shared<TaskOptions>,
    pub at_exit: Shared<ExitWork>,
    pub frames: Frames,

    /// One more than the number of the CPU whose log it has joined, or 0.
    pub awaited_cpu: Shared<u32>,
    pub waiter: Waiter,
    /// When it joined that log, and what the scheduler's clock said then.
    pub joined_ns: Shared<u64>,
    pub joined_scheduler_ns: Shared<u64>,
    /// Its `cfs_rq` when it began to wait, and how long that had been throttled.
    pub queue: Shared<u64>,
    pub queue_throttled_ns: Shared<u64>,

    /// The innermost first.
    pub probed_calls: [Shared<ProbedCall>; 6],
    /// Keeps an interrupt from reading those while they change.
    pub in_probe: Shared<u32>,

    pub handle: Shared<Option<Handle>>,
    /// Its place in the table from thread id to handle.
    pub kernel_tid: Shared<u32>,
    pub session: Shared<Option<SessionId>>,
    pub traits: Shared<TaskTraits>,
    /// Its process's first shared slot, through which the kernel side answers the client.
    pub process_slot: Shared<Option<SlotId>>,
    /// A shared slot that the daemon has set aside for it.
    pub offered: Shared<Option<SlotId>>,
    pub parent_pid: Shared<u32>,
    pub ids: Shared<Ids>,
    pub name: Shared<[u64; 2]>,
    pub started_ns: Shared<u64>,
    /// 0 while it lives.
    pub ended_ns: Shared<u64>,
    /// The scheduler's own count of its time on the CPU, at its start and its last switch out.
    pub runtime_at_start_ns: Shared<u64>,
    pub runtime_ns: Shared<u64>,
    /// The scheduler's own count of its waits for a CPU, at its last switch out.
    pub run_delay_ns: Shared<u64>,
    /// The kernel's `maxrss` of its process, in pages, when its program began and when it ended.
    /// Only an exec and the exit of the last thread raise that.
    pub maxrss_at_start: Shared<u64>,
    pub maxrss_at_end: Shared<u64>,
    /// That of its cgroup in the version 2 hierarchy, at its last switch out. 0 if unknown.
    pub cgroup_id: Shared<u64>,
    pub registering_since_ns: Shared<u64>,
    /// Time spent in [`TaskState::Registering`].
    pub own_ns: Shared<u64>,
    /// One more than each perf counter of its CPU when last read for it. 0 if unknown.
    pub counters_read: [Shared<u64>; MAX_COUNTERS],
    /// The number of that CPU.
    pub counters_cpu: Shared<u32>,
}

/// What a perf counter gains between `sched_switch` and the end of that switch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum SwitchGain {
    #[default]
    Nothing,
    One,
    OneIfMigrated,
}

/// The one value through which the daemon steers its programs.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// The session, options, state and filter of the threads that are adopted next.
    pub session: Shared<Option<SessionId>>,
    pub options: Shared<TaskOptions>,
    pub initial_state: Shared<TaskState>,
    pub filter: Shared<KeyFilter>,
    /// Adopt every task, not just those that are named.
    pub adopt_all: Shared<u32>,
    /// Adopt the tasks that come into the configured cgroup.
    pub watch_cgroup: Shared<u64>,
    /// The daemon's PID namespace and its depth, and the daemon's pid in the first namespace.
    pub namespace: Shared<u64>,
    pub namespace_level: Shared<u32>,
    pub daemon_pid: Shared<u32>,
    /// The address of the daemon's `task_struct`.
    pub daemon_task: Shared<u64>,
    /// How many handles have ever been taken from the end of the array.
    pub fresh_handles: Shared<u64>,
    pub adopted: Shared<u64>,
    pub lifecycle_events: Shared<u64>,
    pub culprits: Shared<u64>,
    pub lifecycle_events_lost: Shared<u64>,
    pub threads_not_followed: Shared<u64>,
    /// For the perf counter in each place.
    pub switch_gains: [Shared<SwitchGain>; MAX_COUNTERS],
}
