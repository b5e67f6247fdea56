//! Formats for other tools.

pub mod csv;
pub mod folded;
pub mod json;
pub mod pprof;
mod stacks;
