//! The trace file: its blocks, and the [`Record`]s in them. `docs/formats.md` gives the bytes.
//!
//! A thread's life is one or more *stretches*, each with a call stack of its own: an exec or an
//! enrolment begins another. The records of a stretch are what its stack engine was told, in
//! order, so that an engine that is told the same arrives at the same tree.

mod block;
mod records;
pub mod ring;
pub mod sketch;

pub use self::block::{Block, Blocks, Fault, OwnedSite, Span, VERSION, write_header};
pub use self::records::{Chunk, Control, Record, Records, Stay};

/// What the names of trace files end with.
pub const SUFFIX: &str = ".trace";
/// The loss that counts events for which the file or a client's ring had no room.
pub const EVENTS_DROPPED: &str = "trace_events_dropped";
