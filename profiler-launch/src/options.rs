//! The options of a run that take no privilege.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, ValueEnum};
use ktau_common::task::option;
use ktau_core::tau::Layout;
use ktau_core::tree::MOST_SLOWEST;
use ktau_core::{job, text, units};

/// Their ranks may be too short-lived to have their environment read at leisure.
const MPI_LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prterun", "srun"];

#[derive(Args)]
pub struct RunOptions {
    /// Where to write, created with its parents [default: $PROFILEDIR, else ktau-out]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Replace another run's files in that directory
    #[arg(long)]
    pub overwrite: bool,
    /// How to lay out the profile.N.C.T files: merged, kprofile or multi
    #[arg(long, default_value = "merged")]
    pub layout: Layout,
    /// Stop profiling after this long, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// How often to write a snapshot
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub interval: Duration,
    /// Do not follow child processes
    #[arg(long)]
    pub no_follow: bool,
    /// What a child's profile starts with
    #[arg(long, value_enum, default_value_t)]
    pub on_fork: OnFork,
    /// Keep the N slowest calls of each function, each with its full breakdown
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_SLOWEST)))]
    pub slowest: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum OnFork {
    /// Nothing: the calls that were open at the fork start again
    #[default]
    Exclude,
    /// All that its parent thread had
    Include,
}

impl RunOptions {
    /// The bits of [`option`] that these options ask for, when launching `command` if any.
    pub fn bits(&self, command: &[OsString]) -> u32 {
        let bits = [
            (!self.no_follow, option::FOLLOW),
            (self.on_fork == OnFork::Include, option::INCLUDE),
            (launches_ranks(command), option::PROMPT),
        ];
        bits.into_iter().filter(|&(wanted, _)| wanted).map(|(_, bit)| bit).sum()
    }
}

fn launches_ranks(command: &[OsString]) -> bool {
    let name = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    name.is_some_and(|name| MPI_LAUNCHERS.iter().any(|known| name.starts_with(known)))
}

/// The rank that a launched command has from the collector's own environment. That of a batch
/// script says nothing of a launcher's children.
pub fn inherited_rank(command: &[OsString]) -> Option<u32> {
    job::rank(variable).filter(|_| !command.is_empty() && !launches_ranks(command))
}

/// A command as a profile keeps it.
pub fn words(command: &[OsString]) -> Vec<String> {
    command.iter().map(|word| text::from_bytes(word.as_encoded_bytes())).collect()
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match units::parse_duration(text).map_err(|error| error.to_string())? {
        0 => Err("give a time above zero, such as 2s".to_owned()),
        ns => Ok(Duration::from_nanos(ns)),
    }
}

/// Parses the command line, and adds a tip to the refusal of a common mistake.
pub fn parse<Program: clap::Parser>(example: &str) -> Program {
    Program::try_parse().unwrap_or_else(|mut error| {
        if let Some(tip) = tip(&error, example) {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

fn tip(error: &clap::Error, example: &str) -> Option<String> {
    let context = |kind| error.get(kind).map(ToString::to_string);
    let word = context(ContextKind::InvalidArg).or(context(ContextKind::InvalidSubcommand))?;
    if error.kind() == ErrorKind::InvalidValue && word.starts_with("--pid") {
        return Some("`pidof NAME` prints nothing while no such program runs".to_owned());
    }
    let is_stray = matches!(
        error.kind(),
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict
    ) && !word.starts_with('-');
    if !is_stray || !context(ContextKind::Usage)?.contains("<COMMAND>") {
        return None;
    }
    match word.as_str() {
        "doctor" | "serve" => Some(format!("did you mean `sudo ktaud {word}`?")),
        "run" | "report" | "replay" | "check" | "diff" => {
            Some(format!("did you mean `ktau {word}`?"))
        }
        _ if error.get(ContextKind::SuggestedSubcommand).is_some() && !word.contains('/') => None,
        _ => Some(format!("a command to profile comes after `--`, as in `{example}`")),
    }
}
