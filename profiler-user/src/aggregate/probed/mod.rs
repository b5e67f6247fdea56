//! Makes call events of the stream of a session with probes.
//!
//! A record becomes a [step](step), waits in the [look-ahead](lookahead) while a static region is
//! open, and is then [paired](calls). The events go to the thread's driver and to its trace alike.

mod calls;
mod linked;
mod lookahead;
mod regions;
mod step;
mod threads;

pub use self::threads::ProbedThreads;
