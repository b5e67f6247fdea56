//! ktau's stack engine, cost arithmetic and file formats.
//!
//! The client links this crate, so it has no dependency outside the project.

pub mod cost;
pub mod event;
pub mod histogram;
pub mod profile;
pub mod text;
pub mod tree;

pub use ktau_common::group::{Group, GroupSet};
pub use ktau_common::key::{Class, Key, Kind};
