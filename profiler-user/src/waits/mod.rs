//! Adds up a session's waits, errors and I/O, and finds the chain of each long wait.
//! [`ktau_common::wait`] tells how the kernel's side works.
//!
//! This runs on the session's worker for stacks, since a wait and its waker are known by their
//! stacks' ids. The session's aggregator names what is found here.

mod chain;
mod dictionary;
mod longest;
mod names;
mod object;
mod reported;
mod session;
mod thread;

pub use self::names::Programs;
pub use self::session::{SessionWaits, dropped_events};
