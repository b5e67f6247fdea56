//! ktau's stack engine, cost arithmetic and file formats.
//!
//! The client links this crate, so outside the project it depends on libc alone.

pub mod driver;
pub mod elf_note;
pub mod engine;
pub mod fingerprint;
pub mod format;
pub mod glob;
pub mod model;
#[cfg(feature = "near")]
pub mod near;
pub mod os;
pub mod text;
pub mod units;

pub use ktau_common::group::{Group, GroupSet};
pub use ktau_common::key::{Class, Key, Kind};
