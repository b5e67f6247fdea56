//! Drives one thread's engine from its clock and its slot.
//!
//! The usual start or stop is one of the `try_` methods of [`Recorder`], which call nothing. All
//! else happens [at a boundary](Recorder::at_boundary), once everything up to then has been
//! charged.
//!
//! There are three paths through a boundary. The expected call, with no kernel event since the last
//! boundary, is one function that calls nothing. Any other known call path takes the general one,
//! which charges kernel events and searches. Only what needs a new record is ktau's own work, and
//! is cut out.
//!
//! The tree is the stack: a call path is open at most once, so its node holds the time of entry.
//! Each node remembers which node was entered next, and each event counter where its last gain
//! went. In a loop that spares both searches.

mod annotations;
mod boundary;
mod calls;
mod kernel_reader;
mod line;
mod mpi;
mod observers;
mod patched;
mod policy;
mod printing;
mod state;
mod tau;

pub use self::annotations::counts_allocations;
pub use self::state::{Path, Recorder};
