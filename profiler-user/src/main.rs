//! `ktaud`: loads the eBPF programs, follows processes, and writes their profiles.
//!
//! [`kernel`] holds the programs and maps. The [`tracer`] follows threads and answers clients, and
//! tells each session's [`ledger`], which makes the profile. [`run`] ties them to the command line.

mod attend;
mod calibrate;
mod cli;
mod doctor;
mod kernel;
mod ledger;
mod probes;
mod run;
mod serve;
mod signals;
mod target;
mod tracer;
mod user;
mod writer;

use std::io::Write;
use std::process::ExitCode;

use ktau_launch::FAILURE;

use crate::cli::{Cli, Task};

/// Tells the user. Standard output belongs to the command.
macro_rules! say {
    ($($words:tt)+) => {
        $crate::print(&format!("ktaud: {}\n", format_args!($($words)+)))
    };
}
pub(crate) use say;

/// A closed standard error must not cost the profile.
fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

struct Diagnostics;

impl log::Log for Diagnostics {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        say!("{}: {}", record.target(), record.args());
    }

    fn flush(&self) {}
}

fn main() -> ExitCode {
    if let Some(status) = ktau_launch::manual::write_if_asked::<Cli>() {
        return status;
    }
    let cli = ktau_launch::options::parse::<Cli>("sudo ktaud -- ./app");
    if cli.verbose && log::set_logger(&Diagnostics).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let status = match cli.subcommand {
        Some(Task::Doctor) => Ok(doctor::run()),
        None if !cli.profile.list.is_empty() => probes::list::run(&cli.profile),
        Some(Task::Serve(options)) => serve::run(&options),
        None => run::run(&cli.profile),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        say!("{error:#}");
        FAILURE
    }))
}
