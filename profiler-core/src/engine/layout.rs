//! The engine's memory, which a collector reads even after the program was killed.
//!
//! A [`Header`] is followed by records, each a multiple of 8 bytes and beginning with a [`Head`].
//! Records refer to one another by offset, are never moved or freed, and refer only to earlier
//! ones, the search links apart, which only the engine follows. A record is complete before
//! [`Header::used`] covers it.

use std::mem::offset_of;

use ktau_common::slot::Reading;

use super::StackPlace;
use crate::histogram::{ROW_LEN, ROWS};

/// `ktau` and the protocol's version.
pub const MAGIC: u64 =
    u64::from_le_bytes(*b"ktau\0\0\0\0") | (ktau_common::protocol::VERSION as u64) << 32;

/// The distance of a record from the header. 0 is no record.
pub type Offset = u32;

/// Data for which any bytes are a valid value.
///
/// # Safety
///
/// The type must consist of integers alone.
pub unsafe trait Plain: Copy {}

/// The ways in which the engine and its driver lose or repair data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    StrayStop,
    Unwound,
    Overflowed,
    Reentered,
    BadInput,
    NameCut,
}

impl Loss {
    /// Every loss, in order, with its name in reports.
    pub const ALL: [(Self, &'static str); 6] = [
        (Self::StrayStop, "stops_without_start"),
        (Self::Unwound, "calls_without_stop"),
        (Self::Overflowed, "calls_overflowed"),
        (Self::Reentered, "boundaries_reentered"),
        (Self::BadInput, "bad_arguments"),
        (Self::NameCut, "names_cut"),
    ];
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub used: u32,
    /// The node of the innermost open call.
    pub current: Offset,
    /// The engine's time when this memory was taken into use. Not 0 only if it began as a copy.
    pub origin_ns: u64,
    /// Search trees of [`FunctionRecord`]s, and of [`TextRecord`]s and [`NoteRecord`]s.
    pub functions: Offset,
    pub texts: Offset,
    /// Indexed by [`Loss`].
    pub losses: [u64; 12],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Tag {
    /// The engine's or its driver's own; readers skip it.
    Scratch = 1,
    Function,
    Node,
    Tally,
    Row,
    SlowCall,
    Warning,
    Note,
    /// A [`NodeRecord`] outside the tree. Its calls are 1 during a pause.
    Aside,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Head {
    /// The record's size in words, times 256, plus its [`Tag`].
    pub size_and_tag: u32,
    /// A node's parent, a tally's node, or the function of a row or a slow call.
    pub owner: Offset,
}

impl Head {
    pub const MAX_SIZE: usize = (u32::MAX >> 8) as usize * 8;

    pub fn new(tag: Tag, size: usize, owner: Offset) -> Self {
        Self { size_and_tag: ((size / 8) as u32) << 8 | tag as u32, owner }
    }

    pub fn size(self) -> usize {
        (self.size_and_tag >> 8) as usize * 8
    }

    pub fn is(self, tag: Tag) -> bool {
        self.size_and_tag & 0xff == tag as u32
    }
}

/// The start of a record in a digital search tree, which needs no rebalancing and no table that
/// would have to grow.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Entry {
    pub head: Head,
    pub key: u64,
    pub links: [Offset; 2],
}

/// A call site. Its name, a NUL and its file follow it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FunctionRecord {
    pub entry: Entry,
    pub shortest_ns: u64,
    pub longest_ns: u64,
    /// A call that takes longer is one of the slowest.
    pub notable_ns: u64,
    /// The bucket of the last finished call, which the next one counts in its row; all ones at
    /// first. A store whose address depends on the clock stalls the loads after it, and that alone
    /// made a scope half as dear again.
    pub last_bucket: u64,
    pub rows: [Offset; ROWS],
    /// A list of [`SlowCallRecord`]s.
    pub slowest: Offset,
    pub first_call_ns: u64,
    pub unwound: u64,
    pub line: u32,
    /// Bits of [`site::flag`](super::site::flag).
    pub flags: u32,
    pub name_len: u32,
    pub file_len: u32,
}

impl FunctionRecord {
    /// Where the last finished call is to be counted. 0 if there is no such call, or no row yet.
    #[inline(always)]
    pub fn last_count(&self) -> Offset {
        let bucket = self.last_bucket as usize;
        let column = offset_of!(RowRecord, counts) + bucket % ROW_LEN * size_of::<u64>();
        match self.rows.get(bucket / ROW_LEN) {
            Some(&row @ 1..) => row + column as Offset,
            _ => {
                std::hint::cold_path();
                0
            }
        }
    }
}

/// A call path. The first two nodes have no parent: the root, and ktau's own work.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct NodeRecord {
    /// The key is its function's.
    pub entry: Entry,
    pub user_ns: u64,
    pub calls: u64,
    /// A path is open at most once, so the tree is also the stack.
    pub entered_ns: u64,
    pub longest_gap_ns: u64,
    pub function: Offset,
    /// The child that was entered first, the last time. In a loop these guesses are right.
    pub first_hint: Offset,
    /// The sibling that was entered next, the last time.
    pub next_hint: Offset,
    pub tallies: Offset,
    pub children: Offset,
    /// Of the open call. Zeros where the driver does not know it.
    pub place: StackPlace,
    pub _padding: u32,
}

/// What one kind of kernel event cost directly under one node.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TallyRecord {
    pub entry: Entry,
    pub reading: Reading,
}

/// A row of a function's histogram, made when a call first falls in it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RowRecord {
    pub head: Head,
    pub row: u64,
    pub counts: [u64; ROW_LEN],
}

/// One of a function's slowest calls. `len` [`Charge`]s follow it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SlowCallRecord {
    pub head: Head,
    pub next: Offset,
    /// 0 while the record is being written, and once a larger one has replaced it.
    pub node: Offset,
    pub started_ns: u64,
    pub duration_ns: u64,
    pub len: u64,
}

/// Kernel events that were charged after the boundary at `at_ns`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Charge {
    pub at_ns: u64,
    pub key: u64,
    pub reading: Reading,
}

/// `len` bytes follow it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TextRecord {
    pub entry: Entry,
    pub len: u64,
}

/// See [`notes`](super::notes). `len` bytes of name follow it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct NoteRecord {
    pub entry: Entry,
    pub topic: u32,
    pub len: u32,
    pub subject: u64,
    pub values: super::notes::Values,
}

/// A cell of the thread's slot, as of its last charge.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SeenCell {
    pub reading: Reading,
    /// Where that went. The next charge often goes there too, and is spared a search.
    pub tally: Offset,
    pub _padding: u32,
}

/// An open call that is not recorded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SkippedCall {
    pub key: u64,
    pub name_key: u64,
    /// The node of the innermost recorded call around it.
    pub caller: u64,
}

macro_rules! plain {
    ($($record:ty),+) => {$(
        // SAFETY: it consists of integers.
        unsafe impl Plain for $record {}
    )+};
}

plain!(u8, u32, u64, Reading, Header, Head, Entry, FunctionRecord, NodeRecord, TallyRecord);
plain!(RowRecord, SlowCallRecord, Charge, TextRecord, NoteRecord, SeenCell, SkippedCall);
