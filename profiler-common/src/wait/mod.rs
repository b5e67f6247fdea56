//! Tells what each wait was for, and who ended it.
//!
//! When a thread goes to sleep, the programs note where it is and what its system call is about.
//! When it is woken they note the waker. Files, wakers and kernel stacks are known by hashes, and
//! each is described to the daemon once, in a [`record`].
//!
//! A wait of at least [`LONG_WAIT_NS`] goes to the daemon with its times, so that the daemon can
//! tell what its waker did meanwhile. Shorter waits, failed system calls and I/O only add to the
//! thread's [`sums`].

pub mod record;
pub mod sums;

use crate::shared::Shared;
use crate::stack::StackId;

pub const LONG_WAIT_NS: u64 = 100_000;
/// For an uninterruptible wait. An `fsync` on a fast disk is several of some tens of microseconds.
pub const LONG_DISK_WAIT_NS: u64 = 25_000;
pub const LONG_CPU_WAIT_NS: u64 = 500_000;
/// A system call that takes this long may be among its thread's longest.
pub const LONG_CALL_NS: u64 = 1_000_000;
/// Threads with a higher handle have no cache of sums, and send each event to the daemon.
pub const CACHED_THREADS: u32 = 2048;
/// How many ids the programs remember having described.
pub const SENT_IDS: u32 = 16_384;

/// Where a thread is in its program, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unknown,
    /// A node of its client's call tree.
    Region(u32),
    /// The probe at the entry of its innermost probed call.
    Probe(u32),
    Stack(StackId),
}

impl Place {
    #[inline(always)]
    pub const fn encode(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Region(node) => 1 << 32 | node as u64,
            Self::Probe(point) => 2 << 32 | point as u64,
            Self::Stack(id) => id.0,
        }
    }

    /// The id of a stack is a hash, and so is all but never this small.
    pub const fn decode(word: u64) -> Self {
        match word >> 32 {
            0 => Self::Unknown,
            1 => Self::Region(word as u32),
            2 => Self::Probe(word as u32),
            _ => Self::Stack(StackId(word)),
        }
    }
}

/// What a system call's arguments say of its waits and of its I/O.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Subject {
    #[default]
    Nothing = 0,
    Futex,
    Epoll,
    Poll,
    Select,
    // The first argument of the rest is a descriptor.
    Descriptor,
    // The rest count as I/O.
    Sync,
    Read,
    Write,
    /// The second argument is the descriptor that is read.
    SendFile,
    /// The third is the one that is written.
    Splice,
}

impl Subject {
    #[inline(always)]
    pub const fn has_descriptor(self) -> bool {
        self as u8 >= Self::Descriptor as u8
    }

    #[inline(always)]
    pub const fn is_io(self) -> bool {
        self as u8 >= Self::Sync as u8
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct WaitFlags: u32 {
        /// The object is an address in the process.
        const FUTEX = 1;
        /// The futex's operation and value are those of a contended mutex.
        const MUTEX = 2;
        /// Its value is, but condition variables use that operation too.
        const PERHAPS_MUTEX = 4;
        const UNINTERRUPTIBLE = 8;
        const KERNEL_LOCK = 16;
        const MMAP_LOCK = 32;
        /// The thread has read from an accepted connection, and not written to it since.
        const SERVING = 64;
        /// An [`OutcomeRecord`](record::OutcomeRecord) may follow.
        const NAMED_LATER = 128;
    }
}

/// All that tells one sort of wait from another. An id of 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct WaitKey {
    /// An encoded [`Place`].
    pub place: u64,
    pub object: u64,
    pub waker: u64,
    /// The kernel's stack.
    pub site: u64,
    /// The [`Key::routine`](crate::key::Key::routine) that slept.
    pub routine: u32,
    /// Bits of [`WaitFlags`].
    pub flags: u32,
}

/// A followed thread's current or latest wait.
#[derive(Clone, Default)]
#[repr(C)]
pub struct ThreadWait {
    pub place: Shared<u64>,
    pub object: Shared<u64>,
    pub waker: Shared<u64>,
    pub site: Shared<u64>,
    pub flags: Shared<u32>,
    pub subject: Shared<Subject>,
    /// Not 0 if its latest wait was a long one on a futex.
    pub after_long_futex: Shared<u8>,
    /// Not 0 if its open page fault has waited long.
    pub awaits_page: Shared<u8>,
    /// Not 0 from the end of a wait until that has been added up.
    pub has_ended: Shared<u8>,
    pub routine: Shared<u32>,
    /// One more than the descriptor of the socket that it has read from and not answered, or 0.
    pub unanswered: Shared<u32>,
    /// The descriptor of the epoll instance that it waits on.
    pub epoll: Shared<u32>,
    /// The result of a search, which an older verifier wants in a map.
    pub found: Shared<u64>,
    pub end_ns: Shared<u64>,
    pub time_ns: Shared<u64>,
    /// The kernel's lock that it contends for, or 0.
    pub lock: Shared<u64>,
    /// The address at which its client keeps the address of its call tree, or 0.
    pub arena_link: Shared<u64>,
    /// Tells its process from earlier ones with that pid. 0 in one that was adopted.
    pub process_started_ns: Shared<u64>,
    /// Waits, errors and I/O calls whose record found the ring full.
    pub events_lost: Shared<u64>,
}

impl ThreadWait {
    #[inline(always)]
    pub fn key(&self, routine: u32) -> WaitKey {
        WaitKey {
            place: self.place.get(),
            object: self.object.get(),
            waker: self.waker.get(),
            site: self.site.get(),
            routine,
            flags: self.flags.get(),
        }
    }
}
