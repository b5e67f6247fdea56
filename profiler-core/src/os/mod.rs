//! What a process learns from its machine and its environment.

pub mod arch;
pub mod clock;
pub mod discovery;
pub mod job;
pub mod loaded;
mod pmi;
pub mod tool_interface;
