//! Makes regions of OpenMP's constructs, and of the waits in them.
//!
//! It stands in for the functions that compilers call, in GCC's runtime and in LLVM's. The first has
//! no OMPT, and the second's tells a worker that a construct has ended only when the next begins.

mod construct;
mod table;
mod task;
mod team;
mod thread;
mod wait;
