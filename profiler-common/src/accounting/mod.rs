//! Turns a thread's kernel events into correctly nested kernel spans.
//!
//! ```text
//! system call  |-----------------------------------|   time 35, exclusive 35 - 4 - 11 = 20
//! page fault        |------------|                      time 12, exclusive 12 - 8 = 4 ...
//! off the CPU         |--------|        |--|            ... and 8 + 3 = 11
//! ```
//!
//! Each [`Level`](crate::slot::Level) keeps the sum of the exclusive times that it has recorded. A
//! kernel span's exclusive time is its length less the growth of all four sums while it was open,
//! so nobody walks a stack and no level writes another's state, even when an interrupt lands inside
//! this code.
//!
//! A frame whose end was missed is discarded when an event proves it stale, at the latest at the
//! next system call. Its time stays with whatever lies around it, and the repair is counted.

mod frames;
mod off_cpu;
mod on_cpu;
mod repair;

pub use frames::{ANY_NUMBER, Frames, KernelSpan, Meter};
pub use off_cpu::Departure;
pub use repair::Repair;
