//! Formats for other tools.

pub mod csv;
pub mod folded;
pub mod json;
pub mod metrics;
pub mod perfetto;
pub mod pprof;
mod stacks;
