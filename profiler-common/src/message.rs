//! What the eBPF programs send to the daemon, through two ring buffers.
//!
//! Lifecycle events are rare, and every run has them. The stream has each kernel span and probe hit
//! of the threads that are traced or probed.

use crate::id::{CulpritId, Handle, SlotId};
use crate::key::Key;
use crate::slot::{CHUNK_SLOTS, MAX_CHUNKS, Reading};

/// A turn in a followed thread's life, or a request of its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(u32)]
pub enum LifecycleEvent {
    /// It has no `parent` if it was adopted, and no `slot` if none was free.
    Started {
        task: Handle,
        parent: Option<Handle>,
        slot: Option<SlotId>,
    },
    Ended {
        task: Handle,
    },
    /// An exec gained privileges, and the thread is followed no further.
    GainedPrivileges {
        task: Handle,
    },
    /// If `urgent`, the daemon should look at the new program at once.
    Executed {
        task: Handle,
        urgent: bool,
    },
    SlotChanged {
        task: Handle,
        change: SlotChange,
    },
    /// Its client wants a slot.
    RegistrationRequested {
        task: Handle,
        request: RegistrationRequest,
    },
    /// It came under a seccomp filter that the client cannot trust.
    Sandboxed {
        task: Handle,
    },
    SnapshotRequested {
        task: Handle,
    },
    /// It has mapped a file's code.
    CodeMapped {
        task: Handle,
    },
    /// A task has kept a followed thread from its CPU for the first time.
    NewCulprit {
        culprit: Culprit,
    },
}

impl LifecycleEvent {
    /// The thread that it is about.
    pub fn task(&self) -> Option<Handle> {
        match *self {
            Self::Started { task, .. }
            | Self::Ended { task }
            | Self::GainedPrivileges { task }
            | Self::Executed { task, .. }
            | Self::SlotChanged { task, .. }
            | Self::RegistrationRequested { task, .. }
            | Self::Sandboxed { task }
            | Self::SnapshotRequested { task }
            | Self::CodeMapped { task } => Some(task),
            Self::NewCulprit { .. } => None,
        }
    }
}

/// A thread's move from one slot to another, which ends a segment of its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(C)]
pub struct SlotChange {
    pub old: Option<SlotId>,
    pub new: Option<SlotId>,
    pub time_ns: u64,
    /// How long the thread has spent registering so far.
    pub own_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(C)]
pub struct RegistrationRequest {
    /// That of the session which the client takes itself to be in.
    pub token: u32,
    /// The socket for the reply, or [`NO_DESCRIPTOR`](crate::protocol::NO_DESCRIPTOR).
    pub descriptor: u32,
    /// What that descriptor was when the thread asked.
    pub inode: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(C)]
pub struct Culprit {
    pub id: CulpritId,
    /// In the daemon's PID namespace. 0 if the task is outside it, or has gone.
    pub pid: u32,
    /// All ones if the task has gone.
    pub uid: u32,
    pub name: [u64; 2],
    /// Not 0 if it stands for all tasks of that name in the cgroup with this id.
    pub cgroup: u64,
}

/// One step of a thread with [`TaskOptions::STREAM`](crate::task::TaskOptions::STREAM).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(C)]
pub struct StreamRecord {
    pub task: Handle,
    /// When it happened, or when the kernel span ended.
    pub time_ns: u64,
    pub event: StreamEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(u32)]
pub enum StreamEvent {
    /// A kernel span has been added to the thread's slot.
    Span {
        key: Key,
        time_ns: u64,
        exclusive_ns: u64,
        stamp: Stamp,
    },
    /// So has the increase of a perf counter.
    Count {
        key: Key,
        amount: u64,
        stamp: Stamp,
    },
    /// The cookie is the daemon's, but for its [`CookieFlags`].
    ProbeHit {
        cookie: u64,
        stack_pointer: u64,
        cpu_flags: u64,
    },
    /// The probed calls at and below this stack pointer have been left without passing a probe.
    Unwound {
        stack_pointer: u64,
    },
    Exec,
    /// The thread has made a process.
    Fork {
        child: Handle,
    },
    /// The thread's client has moved to this node of its call tree. `controls` says whether it is
    /// paused or has been reset.
    ClientAtNode {
        node: u32,
        controls: u32,
    },
    /// What follows is the client's own work, and not the program's.
    SlowPathBegan,
    SlowPathEnded,
    /// The thread is leaving this slot for another.
    LeavingSlot {
        slot: Option<SlotId>,
    },
}

/// What a [`StreamEvent`] has added to an event counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotUpdate {
    pub key: Key,
    pub reading: Reading,
    pub stamp: Stamp,
}

impl StreamEvent {
    pub fn slot_update(&self) -> Option<SlotUpdate> {
        let (key, reading, stamp) = match *self {
            Self::Span { key, time_ns, exclusive_ns, stamp } => {
                (key, Reading { calls: 1, time_ns, exclusive_ns }, stamp)
            }
            Self::Count { key, amount, stamp } => {
                (key, Reading { calls: amount, ..Reading::default() }, stamp)
            }
            _ => return None,
        };
        Some(SlotUpdate { key, reading, stamp })
    }
}

/// The slot that something was added to, and its generation after that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "decode", derive(bytemuck::CheckedBitPattern))]
#[repr(transparent)]
pub struct Stamp(u64);

impl Stamp {
    const GENERATION_BITS: u32 = 47;

    #[inline(always)]
    pub fn new(slot: Option<SlotId>, generation: u64) -> Self {
        let slot = u64::from(slot.map_or(0, SlotId::get));
        Self(slot << Self::GENERATION_BITS | Self(generation).generation())
    }

    pub fn slot(self) -> Option<SlotId> {
        SlotId::new((self.0 >> Self::GENERATION_BITS) as u32)
    }

    #[inline(always)]
    pub fn generation(self) -> u64 {
        self.0 & ((1 << Self::GENERATION_BITS) - 1)
    }
}

const _: () = assert!(CHUNK_SLOTS * MAX_CHUNKS <= 1 << (64 - Stamp::GENERATION_BITS));

bitflags::bitflags! {
    /// The bits of a probe's cookie that the eBPF side reads.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct CookieFlags: u64 {
        /// A function's call begins here.
        const ENTERS = 1 << 63;
        /// A function's call ends here, or may.
        const LEAVES = 1 << 62;
        /// With `ENTERS`: the function links a frame record into the chain before it makes a call.
        const HAS_FRAME_RECORD = 1 << 61;
    }
}
