//! What the tracker, the aggregator and the prober pass to one another.

pub mod catalog;
mod entry;
pub mod quota;
pub mod stacks;
mod subject;
pub mod trigger;
pub mod waits;

pub use ktau_launch::publisher::Occasion;

pub use self::entry::{Batch, Entry, Segment, Snapshot, ThreadReading, TraceEntry};
pub use self::subject::Subject;
