//! The Rust interface.

pub mod allocator;
pub mod control;
pub mod cost;
pub mod interned;
mod macros;
pub mod options;
pub mod scope;
pub mod snapshot;
pub mod tags;
pub mod task;
