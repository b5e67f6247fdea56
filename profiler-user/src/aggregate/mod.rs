//! Turns what the tracker reports of one session into a profile, and into a trace.
//!
//! An aggregator runs on a thread of its own, with the credentials of the user whom the output is
//! for. So a large call tree or a slow disk never keeps the tracker from a waiting client, and what
//! clients wrote is read without privileges.

mod account;
mod aggregator;
mod arena;
mod findings;
mod intervals;
mod names;
mod probe_checks;
mod probed;
mod resets;
mod stacks;
pub mod trace;
mod triggers;
mod waits;

pub use self::aggregator::Aggregator;
pub use self::triggers::TriggerSetup;
