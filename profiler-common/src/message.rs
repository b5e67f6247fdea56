//! What the eBPF programs send to the daemon.

use crate::key::{Key, Kind};
use crate::slot::{CHUNK_SLOTS, MAX_CHUNKS, Reading};
use crate::task::{Handle, SlotId};

/// What a [`Notice`] tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum What {
    /// `values` are the handle of the thread that made it, or 0 if it was adopted, and its slot.
    Started,
    Ended,
    /// Following stopped at an exec that gained privileges.
    Escaped,
    /// `values[0]` is 1 if the daemon should look at the new program at once.
    Executed,
    /// It left slot `values[0]` for `values[1]`, having spent `values[2]` ns in the client's
    /// own work so far.
    Moved,
    /// Its client wants a slot. `values` are the token, and the number and inode of a socket.
    Request,
    /// It came under a seccomp filter that the client cannot trust.
    Sandboxed,
    /// Its client has asked for a snapshot.
    Dump,
    /// It has mapped a file's code.
    MappedCode,
    /// `handle` is a new culprit id. `values` are its name, in two words, and `uid << 32 | pid`.
    Culprit,
}

/// A turn in a thread's life.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Notice {
    pub what: What,
    pub handle: Handle,
    pub time_ns: u64,
    pub values: [u64; 3],
}

/// One step of a thread with [`option::STREAM`](crate::task::option::STREAM).
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Streamed {
    pub handle: Handle,
    /// A stay's key, or one of this type's constants.
    pub key: Key,
    /// When the stay ended or the probe was hit.
    pub time_ns: u64,
    /// A stay's time, its exclusive time, and its [`Stamp`]. A probe's cookie,
    /// stack pointer and CPU flags.
    pub values: [u64; 3],
}

impl Streamed {
    pub const PROBE: Key = Key(1);
    pub const EXEC: Key = Key(2);
    /// The thread has made the process whose handle is `values[0]`.
    pub const FORK: Key = Key(3);
    /// The probed calls at and below the stack pointer `values[0]` have been left unseen.
    pub const LEFT: Key = Key(4);
    /// The thread's client has moved to the node `values[0]` of its call tree.
    pub const STAND: Key = Key(5);
    /// The client's own work begins if `values[0]` is 1, and otherwise ends.
    pub const OWN_WORK: Key = Key(6);
    /// The thread is leaving the slot `values[0]` for another.
    pub const MOVED: Key = Key(16);

    /// For a stay.
    pub fn stamp(&self) -> Stamp {
        Stamp(self.values[2])
    }

    /// What a stay adds to its cell. A counter has its increase in place of a time.
    pub fn reading(&self) -> Reading {
        match self.values {
            [calls, ..] if self.key.is(Kind::Counter) => Reading { calls, ..Reading::default() },
            [time_ns, exclusive_ns, _] => Reading { calls: 1, time_ns, exclusive_ns },
        }
    }
}

/// The slot that a stay was added to, and its generation after that.
#[derive(Clone, Copy)]
pub struct Stamp(pub u64);

impl Stamp {
    const GENERATION_BITS: u32 = 47;

    #[inline(always)]
    pub fn new(slot: SlotId, generation: u64) -> Self {
        Self(u64::from(slot) << Self::GENERATION_BITS | Self(generation).generation())
    }

    pub fn slot(self) -> u64 {
        self.0 >> Self::GENERATION_BITS
    }

    #[inline(always)]
    pub fn generation(self) -> u64 {
        self.0 & ((1 << Self::GENERATION_BITS) - 1)
    }
}

const _: () = assert!(CHUNK_SLOTS * MAX_CHUNKS <= 1 << (64 - Stamp::GENERATION_BITS));

/// Bits of a probe's cookie. The rest of it is the daemon's.
pub mod cookie {
    /// A function's call begins here.
    pub const ENTERS: u64 = 1 << 63;
    /// A function's call ends here, or may.
    pub const LEAVES: u64 = 1 << 62;
}
