//! How a linked client and ktaud find each other. Version [`VERSION`].
//!
//! 1. A process learns an [`AttachState`]: at start-up from a daemon's discovery socket, an abstract socket, or
//!    later because the daemon writes one into its control page, which an ELF note leads to.
//! 2. At its first region a thread makes a socket pair and names one end in a marked system call.
//!    The eBPF side tells the daemon which thread that really was, and the daemon takes the end
//!    with `pidfd_getfd`. No name is involved, so namespaces and `chroot` make no difference.
//! 3. The daemon sends a [`RegisterReply`] with two descriptors: the frozen array that holds the
//!    thread's slot, and a sealed memfd for its call tree. The thread maps both and closes them.
//! 4. A thread that ends may keep both mapped, as a *spare*. Once the daemon has read them, a later
//!    thread of the process [claims](Op::ClaimSpare) them from the eBPF side, and waits for nobody.
//!
//! The daemon never reads from a client's socket, and a client never writes to one.

use crate::id::SlotId;
use crate::task::TaskOptions;

pub const VERSION: u32 = 1;

/// Daemons listen on the first free abstract socket of this name plus a number below
/// [`DISCOVERY_SOCKETS`].
pub const DISCOVERY_PREFIX: &str = "ktau/1/door/";
pub const DISCOVERY_SOCKETS: u32 = 16;
/// `<discovery number>:<seccomp filters of the launcher>`, in the environment of a launched
/// command.
pub const DISCOVERY_VARIABLE: &str = "KTAU_DOOR";

/// The note's descriptor is a 32-bit distance from itself to a pointer to the control page.
pub const NOTE_OWNER: &str = "ktau";
pub const NOTE_TYPE: u32 = VERSION;
/// An empty note beside it says that the library marks futex waits, which the first release did
/// not, and so can be heard where system calls are not traced. See [`Op`].
pub const FUTEX_MARKS_NOTE_TYPE: u32 = 0x200;

/// How many threads of a process can record at once. Each takes two of its memory mappings.
pub const MAX_RECORDERS: usize = 12_000;

/// How many spares a process keeps at most.
pub const MAX_SPARES: usize = 128;

/// Where in the control page a daemon that wakes a process leaves `token << 32 | its own pid`, if
/// the process can see that pid and may look at it. Until it has a slot, that is its only sign of
/// life.
pub const DAEMON_PID_OFFSET: usize = 24;

/// The system calls of the client's slow paths, once it has an attach state.
pub const CLIENT_SYSCALLS: [&str; 13] = [
    "clock_gettime",
    "close",
    "futex",
    "getpid",
    "madvise",
    "mmap",
    "mremap",
    "munmap",
    "ppoll",
    "recvmsg",
    "rt_sigprocmask",
    "sigaltstack",
    "socketpair",
];

/// The value of a control page: whether the process records, and for whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct AttachState(pub u64);

impl AttachState {
    /// A process that has not looked for a daemon yet, or a child that fork has just made.
    pub const FRESH: Self = Self(0);
    pub const DORMANT: Self = Self(1);
    /// The process profiles itself.
    pub const LOCAL: Self = Self(2);
    /// Smaller tokens are not a daemon's.
    pub const FIRST_TOKEN: u32 = 16;

    /// The two bits above this are left to the client.
    pub const LARGEST: u64 = u64::MAX >> 2;

    const FORKS_SHIFT: u32 = 55;
    const FOLLOWS: u64 = 1 << 32;
    const PID_SHIFT: u32 = 33;

    /// For the process that knows itself as `pid` and, if `follows`, for its children.
    pub const fn new(token: u32, pid: u32, follows: bool) -> Self {
        let follows = if follows { Self::FOLLOWS } else { 0 };
        Self(token as u64 | follows | (pid as u64) << Self::PID_SHIFT)
    }

    /// Names a daemon's session, so that other daemons keep out.
    pub const fn token(self) -> u32 {
        self.0 as u32
    }

    pub const fn is_from_daemon(self) -> bool {
        self.token() >= Self::FIRST_TOKEN
    }

    pub const fn follows(self) -> bool {
        self.0 & Self::FOLLOWS != 0
    }

    pub const fn pid(self) -> u32 {
        (self.0 >> Self::PID_SHIFT) as u32 & (crate::task::MAX_TIDS - 1)
    }

    /// For a child process: the same session, yet never equal to its parent's attach state.
    #[must_use]
    pub const fn forked(self) -> Self {
        Self((self.0 + (1 << Self::FORKS_SHIFT)) & Self::LARGEST)
    }
}

/// What a marked system call asks of the eBPF side. The call itself is not counted.
///
/// The mark is the sixth argument of a call that takes at most four, and its operand the fifth.
/// Any such call will do where system calls are traced. Elsewhere only a futex wait with a timeout
/// is seen, through the tracepoint of its timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    /// Nothing more.
    Uncounted = 1,
    /// What follows is the client's own work. The operand is echoed in the process's first slot,
    /// which tells at once whether a daemon is still there.
    Begin = 2,
    /// The operand is `token << 32 | descriptor`, with [`NO_DESCRIPTOR`] for a thread that cannot
    /// register and only wants that counted.
    Request = 3,
    /// The client's own work is over. The operand is 0, [`MOVE_TO_OFFERED`] or [`LEAVE_SPARE`].
    End = 4,
    /// Bring the perf counters in the slot up to date.
    Count = 5,
    /// The program would like a snapshot to be written.
    Dump = 6,
    /// The operand is the node of its call tree that the client has moved to.
    AnnounceNode = 12,
    /// With an operand of 1, a slow path begins that needs no daemon. With 0, it ends.
    AnnounceSlowPath = 13,
    /// Bring the flags of the thread's slot up to date, and advance its generation.
    Refresh = 14,
    /// The operand is a [`RegisterReply::spare_slot`]. If the daemon has read that, it is offered
    /// to the thread, and its generation becomes 0.
    ClaimSpare = 20,
    /// The operand is echoed as by [`Op::Begin`], but only if the daemon is stopped or exiting.
    HasDaemonHalted = 21,
    /// The operand is the address at which the client keeps the address of the thread's call tree,
    /// so that a wait can be given its region.
    ArenaLink = 22,
}

pub const NO_DESCRIPTOR: u32 = u32::MAX;
/// The token in the request of a process that gave up waiting at a discovery socket.
pub const NO_TOKEN: u32 = 0;

pub const MOVE_TO_OFFERED: u64 = 1;
pub const LEAVE_SPARE: u64 = 2;

/// Says which program of which process may claim a spare.
#[inline(always)]
pub const fn spare_owner(host_pid: u32, process_slot: SlotId) -> u64 {
    (host_pid as u64) << 32 | process_slot.get() as u64
}

/// The upper bits of every mark.
pub const MARK: u64 = 0xb7a0_5c1e_e100_0000;
pub const MARK_MASK: u64 = !0xff_ffff;

impl Op {
    /// The call's number is part of the mark, since a signal handler inherits the register.
    #[inline(always)]
    pub const fn mark(self, syscall: u32) -> u64 {
        MARK | (self as u64) << 16 | syscall as u64 & 0xffff
    }

    /// The inverse of [`Op::mark`].
    #[inline(always)]
    pub const fn from_mark(mark: u64, syscall: u32) -> Option<Self> {
        let op = match (mark >> 16) as u8 {
            1 => Self::Uncounted,
            2 => Self::Begin,
            3 => Self::Request,
            4 => Self::End,
            5 => Self::Count,
            6 => Self::Dump,
            12 => Self::AnnounceNode,
            13 => Self::AnnounceSlowPath,
            14 => Self::Refresh,
            20 => Self::ClaimSpare,
            21 => Self::HasDaemonHalted,
            22 => Self::ArenaLink,
            _ => return None,
        };
        if op.mark(syscall) == mark { Some(op) } else { None }
    }
}

/// The daemon's answer to a thread. With no descriptors beside it, it is a refusal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RegisterReply {
    pub version: u32,
    /// The slot's index in its array.
    pub slot_index: u32,
    /// A number of `ktau_core::os::clock::Source`.
    pub clock: u32,
    /// How many of each function's slowest calls to keep.
    pub slowest: u32,
    pub options: TaskOptions,
    /// The bits of the [`GroupSet`](crate::group::GroupSet) that the daemon measures.
    pub measured: u32,
    /// The number by which the slot can be claimed as a spare, or 0 if it cannot be one.
    pub spare_slot: u32,
    /// Zero. Later versions may use it.
    pub reserved: [u32; 8],
}
