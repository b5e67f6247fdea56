//! The harness of the end-to-end tests, which use ktau as its users do: they run `ktaud` on real
//! programs and read `ktau report --format json`.
//!
//! ```text
//! let lab = lab!();
//! let run = lab.launch(&workload("family", &["nested"]));
//! assert_eq!(run.report.function("inner").total.getppids(), 60);
//! ```
//!
//! Tests run side by side on few cores, and in emulated guests that are many times slower. They
//! wait for lines of output, never for time to pass, and assert counts and sums, never speed.

mod invariants;
mod lab;
mod node;
mod port;
mod postgres;
mod process;
mod redis;
mod report;
mod requirement;
mod workload;

pub use lab::{AS_NOBODY, Ktaud, Lab, NOBODY, Run, Session, ktau};
pub use node::{AS_DAEMON, Node};
pub use postgres::Postgres;
pub use process::{Finished, Process, eventually, shell, wrapped};
pub use redis::Redis;
pub use report::{Amount, Cost, Function, GROUPS, Report, Routine, Thread};
pub use requirement::{cannot_run, in_guest, is_installed, is_root, real_time_turn};
pub use rustix::process::Signal;
pub use workload::{build_workloads, built, workload, workload_path};

/// The root of the checkout.
pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The manual's Rust code is compiled and run as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/instrumenting.md")]
mod instrumenting {}
