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

mod help;
mod invariants;
mod lab;
mod nginx;
mod node;
mod port;
mod postgres;
mod process;
mod reading;
mod redis;
mod report;
mod requirement;
mod stacks;
mod web;
mod workload;

pub use help::defined_options;
pub use lab::{AS_NOBODY, Ktaud, Lab, NOBODY, Run, Session};
pub use nginx::Nginx;
pub use node::{AS_DAEMON, Node};
pub use port::free_port;
pub use postgres::Postgres;
pub use process::{Finished, Process, await_sleep, eventually, shell, wrapped};
pub use reading::ktau;
pub use redis::Redis;
pub use report::{Amount, Cost, Function, GROUPS, Report, Routine, Thread};
pub use requirement::{cannot_run, has_in_btf, in_guest, is_installed, is_root, real_time_turn};
pub use rustix::process::Signal;
pub use stacks::{Frame, StackPath, Stacks};
pub use web::fetch_page;
pub use workload::{Build, CHECKOUT, Link, build_workloads, built, workload, workload_path};

/// The manual's Rust code is compiled and run as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
#[doc = include_str!("../../docs/api.md")]
mod manual {}

/// The routine of IRQ that the timer's ticks count under.
pub const TIMER_IRQ: &str =
    if cfg!(target_arch = "aarch64") { "arch_timer" } else { "local_timer" };
