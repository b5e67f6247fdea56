//! ktau's stack engine, cost arithmetic and file formats.
//!
//! The client links this crate, so outside the project it depends on libc alone.

pub mod annotations;
pub mod arch;
pub mod clock;
pub mod code_address;
pub mod cost;
pub mod door;
pub mod engine;
pub mod event;
mod fingerprint;
pub mod histogram;
pub mod job;
pub mod losses;
pub mod output;
pub mod profile;
pub mod record;
pub mod roster;
pub mod routine;
pub mod sketch;
pub mod summary;
pub mod tau;
pub mod text;
pub mod trace;
pub mod tree;
pub mod units;

pub use ktau_common::group::{Group, GroupSet};
pub use ktau_common::key::{Class, Key, Kind};
