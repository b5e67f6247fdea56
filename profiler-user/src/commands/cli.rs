//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};
use ktau_launch::options::RunOptions;

use crate::bpf::counters::Counter;

const USAGE: &str = "\
ktaud [OPTIONS] -- <COMMAND>...
       ktaud [OPTIONS] <--pid <P[,P...]>|--cgroup <PATH>|--all>
       ktaud <doctor|serve>";

const EXAMPLES: &str = "\
Examples:
  sudo ktaud -- ./app --its --arguments
  sudo ktaud --pid 4242 --duration 10s -o prof
  sudo ktaud --pid $(pidof redis-server) --probe '*Command'
  ktau report ktau-out

SIGUSR1 makes ktaud write a snapshot. Its own failures end it with status 125, and a mistake in
its options with 2.";

/// Profiles programs, and tells for each function how much of its time was user code and how much
/// was which part of the kernel.
#[derive(Parser)]
#[command(name = "ktaud", version, override_usage = USAGE, after_help = EXAMPLES)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<Task>,
    /// Also print diagnostics, those of the eBPF programs included. $KTAU_LOG chooses finer
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(flatten)]
    pub profile: ProfileArgs,
}

#[derive(Subcommand)]
pub enum Task {
    /// Check whether this machine can be profiled, and say how to repair what is missing
    Doctor,
    /// Profile the commands that ordinary users start with `ktau run`
    Serve(super::serve::Options),
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["command", "pid", "cgroup", "all"])))]
#[command(mut_arg("counter", |option| option.value_parser(counter)))]
pub struct ProfileArgs {
    /// Launch this command, and exit with its status
    #[arg(last = true)]
    pub command: Vec<OsString>,
    /// Attach to running processes until they end, Ctrl-C or --duration
    #[arg(short, long, value_name = "P[,P...]", value_delimiter = ',', num_args = 1.., value_parser = pid)]
    pub pid: Vec<u32>,
    /// Attach to every process in a cgroup, present and later
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,
    /// Take the kernel profile of every process on the machine
    #[arg(long)]
    pub all: bool,

    #[command(flatten)]
    pub run: RunOptions,

    #[command(flatten)]
    pub probes: super::probe_options::ProbeArgs,

    #[command(flatten)]
    pub history: super::history_options::HistoryArgs,
}

fn pid(text: &str) -> Result<u32, &'static str> {
    let pid = text.parse().ok().filter(|&pid: &i32| pid > 0);
    pid.map(i32::cast_unsigned).ok_or("give the number of a process, as in `--pid $(pidof NAME)`")
}

fn counter(text: &str) -> Result<String, String> {
    text.parse::<Counter>().map(|counter| counter.name.to_owned())
}
