//! The trace file: its blocks, and the [`Record`]s in them.
//!
//! A thread's life is one or more *segments*, each with a call stack of its own: an exec or a
//! registration begins another. The records of a segment are what its stack engine was told, in
//! order, so that an engine that is told the same arrives at the same tree.
//!
//! Numbers, text and structs are those of a [record](super::record). Times are nanoseconds from the
//! start of the run.
//!
//! ```text
//! file    "KTAUTRC\n", version (4 bytes), blocks
//! block   length (4 bytes), checksum (4 bytes), kind, body          all little-endian
//! 1 run       whether other collectors write ranks of the job, and a profile without threads.
//!             The last one says `finished`; without it, the trace is cut short
//! 2 function  its number, key, line, flags, name and file
//! 3 event     its number and a record's event
//! 4 thread    the serial numbers of its process and of itself, and a thread without calls,
//!             whose functions are those that have errors, labels or the like
//! 5 segment   its id, its thread's two numbers and, after its last records, its origin, start,
//!             wall time and time spent talking to ktaud
//! 6 records   a segment's id, and its next records
//! ```
//!
//! Functions and events are numbered from 0. A later block replaces an earlier one about the same
//! thing, and a reader skips kinds that it does not know. A record begins with the number `8 * id +
//! op`:
//!
//! ```text
//! op    meaning                                       id        then
//! 0, 1  entry, exit                                   function  time
//! 2     end of a call that was left without a stop    function  time
//! 3     a boundary that neither enters nor leaves     0         time
//! 4     own work begins; a pause, resume or reset     0 to 3
//! 4     since version 2, at the last boundary, the    4 to 6    how many calls inside it go on
//!       end of a call: by return, without a stop,
//!       or at an unknown time
//! 5     own work ends                                 0         time
//! 6     a kernel span, after those that nest in it    event     end time, length, nested time
//! 7     a counter's increase, or a sum of spans       event     count, length, nested time
//! ```
//!
//! A time is one more than the zigzag code of the step from the last time in the block, which
//! starts at 0. For ops 0 to 2, a 0 in its place means the last boundary.

mod block;
mod records;
pub mod ring;

pub use self::block::{Block, Blocks, Fault, SegmentTimes, VERSION, write_header};
pub use self::records::{Chunk, KernelSpan, Record, Records};
pub use crate::driver::Control;
pub use crate::engine::OwnedSite;

/// What the names of trace files end with.
pub const SUFFIX: &str = ".trace";
