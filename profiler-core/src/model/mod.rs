//! A profile in memory, and the arithmetic on it.

pub mod annotations;
pub mod code_address;
pub mod cost;
mod cost_difference;
mod difference;
pub mod estimates;
pub mod event;
pub mod finished_threads;
pub mod histogram;
pub mod io;
pub mod library_frames;
pub mod losses;
pub mod mpi;
mod overhead;
pub mod profile;
pub mod remainder;
pub mod routine;
pub mod stack_folding;
pub mod stacks;
pub mod thread_sum;
mod totals_check;
pub mod tree;
mod wait_folding;
pub mod waits;
