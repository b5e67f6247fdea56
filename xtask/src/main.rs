//! Development tasks, run as `cargo xtask TASK`. Each installs what it needs.

mod accuracy;
mod architecture;
mod bench;
mod client_dependencies;
mod conda;
mod demo;
mod dist;
mod ebpf;
mod fuzz;
mod guest;
mod layers;
mod lint;
mod metadata;
mod miri;
mod needs;
mod notices;
mod paths;
mod process;
mod programs;
mod pythons;
mod revision;
mod servers;
mod setup;
mod test;
mod test_suite;
mod wheel;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Development tasks of ktau. Each installs what it needs, with sudo when that takes root.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Profile an example, and print its merged table
    Demo(programs::Profile),
    /// Run the tests, with the real eBPF programs in the kernel
    Test(test::Options),
    /// Compare ktau's times with the scheduler's own
    Accuracy(programs::Profile),
    /// Measure the overhead, beside the floors and the peers
    Bench(bench::Options),
    /// Feed generated input to the readers of untrusted bytes
    Fuzz(fuzz::Options),
    /// Build the Python wheel, into target/wheels
    Wheel(programs::Profile),
    /// Make a .deb, an .rpm and a tarball for each architecture, and the Python wheel
    Dist(dist::Options),
    /// Rebuild the committed eBPF objects
    Ebpf(ebpf::Options),
    /// Check formatting and lints everywhere
    Lint(lint::Options),
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    if ebpf::rustc_wrapper::is_requested() {
        return ebpf::rustc_wrapper::run();
    }
    match Task::parse() {
        Task::Demo(profile) => demo::run(&profile),
        Task::Test(options) => test::run(&options),
        Task::Accuracy(profile) => accuracy::run(&profile),
        Task::Bench(options) => bench::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Wheel(profile) => wheel::run(&profile),
        Task::Dist(options) => dist::run(&options),
        Task::Ebpf(options) => ebpf::run(&options),
        Task::Lint(options) => lint::run(&options),
    }
}
