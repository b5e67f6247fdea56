//! What is stored and printed: records, traces, TAU's files and the summary.

pub mod output;
pub mod patch_plan;
pub mod record;
pub mod summary;
pub mod tau;
pub mod trace;
