//! Development tasks, run as `cargo xtask TASK`. Each installs what it needs.

mod accuracy;
mod bench;
mod client_dependencies;
mod demo;
mod dist;
mod ebpf;
mod guest;
mod lint;
mod metadata;
mod needs;
mod notices;
mod paths;
mod postgres;
mod process;
mod programs;
mod setup;
mod test;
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
    /// Build the Python wheel, into target/wheels
    Wheel(programs::Profile),
    /// Make a .deb, a tarball and the Python wheel
    Dist(dist::Options),
    /// Rebuild the committed eBPF object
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
        Task::Wheel(profile) => wheel::run(&profile),
        Task::Dist(options) => dist::run(&options),
        Task::Ebpf(options) => ebpf::run(&options),
        Task::Lint(options) => lint::run(&options),
    }
}
