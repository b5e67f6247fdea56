//! The options that `ktaud`, `ktau run` and `ktau replay` share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::RangedI64ValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use ktau_core::format::tau::{Layout, TauOptions};
use ktau_core::model::tree::MOST_SLOWEST;
use ktau_core::os::job;
use ktau_core::{Group, GroupSet, text, units};

use crate::recording::{OnFork, Recording};
use crate::tools::Tools;

const MPI_LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prterun", "srun"];

// Those of all that make a profile, be it from a trace.
#[derive(Args)]
pub struct ProfileOptions {
    /// Replace another run's files in that directory
    #[arg(long)]
    pub overwrite: bool,
    /// How to lay out the profile.N.C.T files: merged, kprofile or multi
    #[arg(long, default_value = "merged")]
    pub layout: Layout,
    /// Keep the N slowest calls of each function, each with its full breakdown
    #[arg(long, value_name = "N", value_parser = slowest())]
    pub slowest: Option<u32>,
}

impl ProfileOptions {
    pub fn tau(&self) -> TauOptions {
        let depth = variable("TAU_CALLPATH_DEPTH").and_then(|depth| depth.trim().parse().ok());
        TauOptions { layout: self.layout, callpath_depth: depth }
    }
}

// Those of a run that take no privilege.
#[derive(Args)]
pub struct RunOptions {
    /// Where to write, created with its parents [default: $PROFILEDIR, else ktau-out]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub profile: ProfileOptions,
    /// Stop profiling after this long, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// How often to write a snapshot
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub interval: Duration,
    /// Do not follow child processes
    #[arg(long)]
    no_follow: bool,
    /// What a child's profile starts with
    #[arg(long, value_enum, default_value_t)]
    on_fork: OnFork,
    /// Measure only these groups, such as SCHED,IRQ. Those two cost a system call nothing
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = group)]
    groups: Option<Vec<Group>>,
    /// Cheap enough to leave on: no hook on system calls, faults or packets. Waits stay exact, and
    /// time on the CPU is sampled. --groups may add IRQ and BH
    #[arg(long)]
    light: bool,
    /// Count every call of the functions that match, by patching them in memory at launch: a glob
    /// over demangled names, in the program or as LIBRARY:GLOB
    #[arg(long, value_name = "PATTERN")]
    pub instrument: Vec<String>,
    /// Find functions on stacks even with patches, probes or a trace, and in threads that record regions
    #[arg(long, overrides_with = "no_stacks", help_heading = "Stacks")]
    stacks: bool,
    /// Do not find functions on stacks
    #[arg(long, help_heading = "Stacks")]
    no_stacks: bool,
    /// How often to sample user time, for sharing it out among the stacks [default: 999, or 99 with --light]
    #[arg(long, value_name = "HZ", conflicts_with = "no_stacks", help_heading = "Stacks")]
    sample_rate: Option<u32>,
    /// Also count calls, bytes and time for each file and peer
    #[arg(long, help_heading = "Waits and I/O")]
    io: bool,
    /// Do not record what each wait was for and who ended it, nor system calls' errors
    #[arg(long, help_heading = "Waits and I/O")]
    no_waits: bool,
    /// Also record every entry, exit and kernel event, for `ktau replay` and Perfetto
    #[arg(long, help_heading = "Traces and counters")]
    trace: bool,
    /// End the trace at this size, such as 500M or 4G
    #[arg(long, value_name = "SIZE", default_value = "1G", requires = "trace", value_parser = size)]
    #[arg(help_heading = "Traces and counters")]
    trace_limit: u64,
    /// Count a perf event for each function, such as cycles, cache-misses or page-faults
    #[arg(long, value_name = "EVENT", value_delimiter = ',', help_heading = "Traces and counters")]
    counter: Vec<String>,
    #[command(flatten)]
    pub tools: Tools,
}

impl RunOptions {
    /// What these ask a session to record, when launching `command` if any.
    pub fn recording(&self, command: &[OsString]) -> Result<Recording> {
        let launches_ranks = launches_ranks(command);
        let recording = Recording {
            no_follow: self.no_follow,
            on_fork: self.on_fork,
            launches_ranks,
            // The rank of a batch script says nothing of a launcher's children.
            rank: job::rank(variable).filter(|_| !command.is_empty() && !launches_ranks),
            slowest: self.profile.slowest.unwrap_or(0),
            trace_limit: self.trace.then_some(self.trace_limit),
            counters: self.counter.clone(),
            groups: (self.light || self.groups.is_some()).then(|| {
                let named = self.groups.iter().flatten().copied();
                GroupSet::only(named.chain(self.light.then_some(Group::Sched))).bits()
            }),
            light: self.light,
            stacks: self.stacks,
            no_stacks: self.no_stacks || !self.instrument.is_empty() && !self.stacks,
            sample_rate: self.sample_rate,
            no_waits: self.no_waits,
            io: self.io,
        };
        recording.check().map(|()| recording)
    }
}

fn launches_ranks(command: &[OsString]) -> bool {
    let name = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    name.is_some_and(|name| name == "flux" || MPI_LAUNCHERS.iter().any(|it| name.starts_with(it)))
}

fn group(name: &str) -> Result<Group, String> {
    Group::from_name(name.trim())
        .filter(|group| Group::PARTS.contains(group))
        .ok_or_else(|| format!("choose among {}", Group::PARTS.map(Group::name).join(", ")))
}

fn slowest() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(..=i64::from(MOST_SLOWEST))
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

/// The bytes in `500M`, `4GiB`, ...
pub fn size(text: &str) -> Result<u64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let unit = unit.trim_end_matches('B').trim_end_matches('i');
    let power = ["", "K", "M", "G", "T"].iter().position(|name| name.eq_ignore_ascii_case(unit));
    (number.parse::<u64>().ok().zip(power))
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)))
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "give a whole size above zero, such as 500M or 4G".to_owned())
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

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_powers_of_1024() {
        assert_eq!(["7", "2k", "3MB", "1GiB"].map(size), [7, 2048, 3 << 20, 1 << 30].map(Ok));
        for bad in ["", "0", "M", "1.5G", "-1", "9X", "99999999999T"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}
