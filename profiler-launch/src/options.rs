//! The options of a run that take no privilege.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use ktau_common::task::option;
use ktau_core::clock::kernel_ns;
use ktau_core::output::Existing;
use ktau_core::tau::{Layout, TauOptions};
use ktau_core::{job, units};

const DEFAULT_DIRECTORY: &str = "ktau-out";
/// Their ranks may be too short-lived to have their environment read at leisure.
const MPI_LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prterun", "srun"];
pub const MOST_SLOWEST: u32 = 1000;
/// With more threads than this, a periodic snapshot is the record alone, which `ktau` reads.
pub const PERIODIC_TAU_THREADS: usize = 256;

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
    /// The output directory, and what to do if it holds another run.
    pub fn directory(&self) -> (PathBuf, Existing) {
        let inherited = std::env::var_os("PROFILEDIR").filter(|name| !name.is_empty());
        let named = self.output.clone().or(inherited.map(PathBuf::from));
        let existing = match &named {
            _ if self.overwrite => Existing::Overwrite,
            Some(_) => Existing::Refuse,
            None => Existing::MoveAside,
        };
        (named.unwrap_or(DEFAULT_DIRECTORY.into()), existing)
    }

    pub fn tau(&self) -> TauOptions {
        let depth = variable("TAU_CALLPATH_DEPTH").and_then(|depth| depth.trim().parse().ok());
        TauOptions { layout: self.layout, callpath_depth: depth }
    }

    /// The bits of [`option`] that these options ask for, when launching `program` if any.
    pub fn bits(&self, program: Option<impl AsRef<Path>>) -> u32 {
        let bits = [
            (!self.no_follow, option::FOLLOW),
            (self.on_fork == OnFork::Include, option::INCLUDE),
            (launches_ranks(program), option::PROMPT),
        ];
        bits.into_iter().filter(|&(wanted, _)| wanted).map(|(_, bit)| bit).sum()
    }
}

pub fn launches_ranks(program: Option<impl AsRef<Path>>) -> bool {
    let name = program.as_ref().and_then(|program| program.as_ref().file_name()?.to_str());
    name.is_some_and(|name| MPI_LAUNCHERS.iter().any(|known| name.starts_with(known)))
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The job's id, or else a new one.
pub fn run_id() -> String {
    let own_id = || format!("{:x}-{}", kernel_ns(libc::CLOCK_REALTIME), std::process::id());
    job::id(variable).or_else(launcher_id).unwrap_or_else(own_id)
}

/// MPICH's launcher gives its ranks no id, but those of one host are children of one process.
fn launcher_id() -> Option<String> {
    variable("PMI_FD").or_else(|| variable("PMI_PORT"))?;
    let parent = std::os::unix::process::parent_id();
    let stat = std::fs::read_to_string(format!("/proc/{parent}/stat")).ok()?;
    let start_time = stat.rsplit_once(") ")?.1.split(' ').nth(19)?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("pmi-{}-{parent}-{start_time}", boot.trim()))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match units::parse_duration(text).map_err(|error| error.to_string())? {
        0 => Err("give a time above zero, such as 2s".to_owned()),
        ns => Ok(Duration::from_nanos(ns)),
    }
}

/// Parses the command line. A stray word is most often a command without its `--`.
pub fn parse<Program: clap::Parser>(example: &str) -> Program {
    use clap::error::{ContextKind, ContextValue, ErrorKind};
    Program::try_parse().unwrap_or_else(|mut error| {
        let word = error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
        let is_stray = matches!(
            error.kind(),
            ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict
        ) && word.is_some_and(|word| !word.to_string().starts_with('-'));
        if is_stray {
            let tip = format!("a command to profile comes after `--`, as in `{example}`");
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}
