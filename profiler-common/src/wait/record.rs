//! What the eBPF programs tell the daemon of waits.
//!
//! These go through the ring of [`crate::stack::record`], so a stack arrives before any wait at it.

use super::WaitKey;
use super::sums::Sum;
use crate::stack::record::{Header, records};

records! {
    /// What the id of a file stands for. The parts of its path follow as they do a
    /// [`MappingRecord`](crate::stack::record::MappingRecord), or the name of a Unix socket.
    FileRecord = 32 {
        pub header: Header,
        pub id: u64,
        pub inode: u64,
        /// A socket's peer or, if it has none, its own address. IPv4 takes the first four bytes.
        pub address: [u64; 2],
        pub mode: u32,
        /// Bits of [`FileFlags`].
        pub flags: u32,
        pub family: u32,
        pub port: u32,
    }

    /// What the id of a kernel stack stands for. Its functions follow, the innermost first, with
    /// spaces between them.
    SiteRecord = 33 {
        pub header: Header,
        pub id: u64,
        pub unused: [u64; 5],
    }

    /// What the id of a waker stands for. The header is that of the thread that it woke.
    WakerRecord = 34 {
        pub header: Header,
        pub id: u64,
        /// A task's or a disk's.
        pub name: [u64; 2],
        pub place: u64,
        /// A [`WakerKind`].
        pub kind: u32,
        /// An interrupt's [`Key`](crate::key::Key), or 0.
        pub key: u32,
        /// In the daemon's PID namespace.
        pub pid: u32,
        pub tid: u32,
        pub uid: u32,
        /// 0 unless the same session follows it.
        pub handle: u32,
    }

    /// One wait.
    WaitRecord = 35 {
        pub header: Header,
        pub key: WaitKey,
        pub end_ns: u64,
        pub time_ns: u64,
    }

    /// The file that the thread's latest [`WaitRecord`] has turned out to be for.
    OutcomeRecord = 36 {
        pub header: Header,
        pub object: u64,
    }

    /// A long system call.
    CallRecord = 37 {
        pub header: Header,
        pub place: u64,
        pub routine: u64,
        pub end_ns: u64,
        pub time_ns: u64,
    }

    /// A long wait for a CPU, which may be why the thread has held up another.
    QueuedRecord = 38 {
        pub header: Header,
        pub start_ns: u64,
        pub end_ns: u64,
    }

    /// An entry that was evicted from a thread's cache.
    SumRecord = 39 {
        pub header: Header,
        pub sum: Sum,
    }
}

/// The text after a [`SiteRecord`] comes in parts of this size, each ended by a NUL.
pub const SITE_PART_BYTES: usize = 512;

/// The `KIND`s of these records.
pub const KINDS: core::ops::RangeInclusive<u32> = FileRecord::KIND..=SumRecord::KIND;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FileFlags: u32 {
        /// It lies in no directory, as a pipe or an eventfd.
        const UNLINKED = 1;
        /// It is a socket that listens, or that was accepted.
        const SERVER = 2;
        const CONNECTED = 4;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum WakerKind {
    Task,
    ExitingTask,
    Interrupt,
    Disk,
}
