//! The engine's memory, which a collector reads even after the program was killed.
//!
//! A [`Header`] is followed by records, each a multiple of 8 bytes and beginning with a [`Head`].
//! Records refer to one another by offset, are never moved or freed, and refer only to earlier
//! ones, the search links apart, which only the engine follows. A record is complete before
//! [`Header::used`] covers it.

use crate::model::losses;
use std::mem::offset_of;

use ktau_common::slot::Reading;

use crate::model::histogram::{ROW_LEN, ROWS};

/// `ktau` and the protocol's version.
pub const MAGIC: u64 =
    u64::from_le_bytes(*b"ktau\0\0\0\0") | (ktau_common::protocol::VERSION as u64) << 32;

/// The distance of a record from the header. 0 is no record.
pub type Offset = u32;

/// Where [`Header::current`] lies, which the eBPF programs read when the thread sleeps.
pub const CURRENT_NODE_AT: Offset = offset_of!(Header, current) as Offset;

/// The first two nodes.
pub const ROOT: Offset = size_of::<Header>() as Offset;
pub const OWN_WORK: Offset = ROOT + size_of::<NodeRecord>() as Offset;

/// No site has it. Nodes with this key are the root, the overflow row, those of a throttled
/// function, and an open one with a skipped call directly inside it.
pub const NO_KEY: u64 = 0;

/// The figures of an annotation.
pub type Values = [u64; 5];

/// Data for which any bytes are a valid value.
///
/// # Safety
///
/// The type must consist of integers alone.
pub unsafe trait Plain: Copy {}

/// The ways in which the engine and its driver lose or repair data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineLoss {
    StrayStop,
    Unwound,
    Overflowed,
    Reentered,
    BadInput,
    NameCut,
    HookReplaced,
    HookCallMissed,
    ChildTerminated,
}

impl EngineLoss {
    /// Each of them in order, with what a profile calls it.
    pub const ALL: [(Self, losses::Loss); 9] = [
        (Self::StrayStop, losses::Loss::StopsWithoutStart),
        (Self::Unwound, losses::Loss::CallsWithoutStop),
        (Self::Overflowed, losses::Loss::CallsOverflowed),
        (Self::Reentered, losses::Loss::BoundariesReentered),
        (Self::BadInput, losses::Loss::BadArguments),
        (Self::NameCut, losses::Loss::NamesCut),
        (Self::HookReplaced, losses::Loss::HooksReplaced),
        (Self::HookCallMissed, losses::Loss::HookCallsMissed),
        (Self::ChildTerminated, losses::Loss::ChildrenTerminated),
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
    /// Search trees of [`FunctionRecord`]s, and of [`TextRecord`]s and [`AnnotationRecord`]s.
    pub functions: Offset,
    pub texts: Offset,
    /// Indexed by [`EngineLoss`].
    pub losses: [u64; 12],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Tag {
    /// The engine's or its driver's own; readers skip it.
    Scratch = 1,
    Function,
    Node,
    EventSum,
    Row,
    SlowCall,
    Warning,
    Annotation,
    /// A [`NodeRecord`] outside the tree. Its calls are 1 during a pause, and its `entered_ns`
    /// counts the resets.
    Discarded,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Head {
    /// The record's size in words, times 256, plus its [`Tag`].
    pub size_and_tag: u32,
    /// A node's parent, a sum's node, or the function of a row or a slow call.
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
    /// made a scope half as costly again.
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

/// Where a call stands on a stack that grows down: the low halves of two addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct StackPlace {
    /// The frame of the function. Calls that were inlined into one another share it.
    pub(super) frame: u32,
    /// A local variable that lives as long as the call, and so belongs to no other open call.
    pub(super) guard: u32,
}

impl StackPlace {
    #[inline(always)]
    pub fn new(frame: usize, guard: usize) -> Self {
        Self { frame: frame as u32, guard: guard as u32 }
    }
}

/// A call path. The first two nodes have no parent: the root, and ktau's own work.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct NodeRecord {
    /// The key is its function's, or [`NO_KEY`] to keep the quick starts and stops away.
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
    pub event_sums: Offset,
    pub children: Offset,
    /// Of the open call. Zeros where the driver does not know it.
    pub place: StackPlace,
    /// The function's node before this one.
    pub same_function: Offset,
}

/// What one kind of kernel event cost directly under one node.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct EventSumRecord {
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

/// See [`annotations`](super::annotations). `len` bytes of name follow it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AnnotationRecord {
    pub entry: Entry,
    pub kind: u32,
    pub len: u32,
    pub subject: u64,
    pub values: Values,
}

/// An event counter of the thread's slot, as of its last charge.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SeenCounter {
    pub reading: Reading,
    /// Where that went. The next charge often goes there too, and is spared a search.
    pub sum: Offset,
    pub _padding: u32,
}

/// Lies just before each [`FunctionRecord`], as a [`Tag::Scratch`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct FunctionPrefix {
    pub head: Head,
    /// The function's last node, from which [`NodeRecord::same_function`] leads to the others.
    pub nodes: Offset,
    pub _padding: u32,
    /// The function's finished calls are `review_at - calls_left`. Counting down to the driver's
    /// next look at them costs a stop less than counting up and comparing.
    pub review_at: u64,
    pub calls_left: u64,
    pub time_ns: u64,
}

impl FunctionPrefix {
    /// The most calls that can be left. A stop tests the sign.
    pub const NEVER: u64 = i64::MAX as u64;

    #[inline(always)]
    pub fn of(function: Offset) -> Offset {
        function - size_of::<Self>() as Offset
    }
}

/// A function of which some calls are not recorded. It is a [`Tag::Scratch`] with the owner
/// [`SkipRecord::OWNER`], since the first release takes an unknown tag for damage.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SkipRecord {
    pub entry: Entry,
    /// 1 if it is excluded or throttled. With 0, a call began while recording was paused or off.
    pub is_left_out: u64,
    /// Its calls since it was left out.
    pub calls: u64,
    /// 0 unless it is throttled.
    pub throttled_at_ns: u64,
    /// The key that a stop by its name has.
    pub name_key: u64,
}

impl SkipRecord {
    pub const OWNER: Offset = 1;
}

/// An open call that is not recorded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SkippedCall {
    pub record: Offset,
    /// The node of the innermost recorded call around it, and the key to give back to that.
    pub caller: Offset,
    pub caller_key: u64,
}

macro_rules! plain {
    ($($record:ty),+) => {$(
        // SAFETY: it consists of integers.
        unsafe impl Plain for $record {}
    )+};
}

plain!(u8, u32, u64, Reading, Header, Head, Entry, FunctionRecord, NodeRecord, EventSumRecord);
plain!(RowRecord, SlowCallRecord, Charge, TextRecord, AnnotationRecord, SeenCounter, SkippedCall);
plain!(SkipRecord, FunctionPrefix);
