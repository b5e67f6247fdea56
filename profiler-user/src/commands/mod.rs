//! The command line, and what each command does.

mod cli;
mod doctor;
mod history_options;
mod probe_options;
mod run;
mod serve;
mod target;

use std::process::ExitCode;

use ::log::LevelFilter;
use anyhow::Context;
use ktau_launch::{FAILURE, instrument};

use self::cli::{Cli, ProfileArgs, Task};
use self::target::Target;
use crate::log::{self, say};
use crate::model::Subject;
use crate::os::user::User;
use crate::probes;

pub fn main() -> ExitCode {
    if let Some(status) = ktau_launch::manual::write_if_asked::<Cli>() {
        return status;
    }
    let cli = ktau_launch::options::parse::<Cli>("sudo ktaud -- ./app");
    log::init(match cli.subcommand {
        _ if cli.verbose => LevelFilter::Debug,
        Some(Task::Serve(_)) => LevelFilter::Info,
        _ => LevelFilter::Warn,
    });
    let status = match cli.subcommand {
        Some(Task::Doctor) => Ok(doctor::run()),
        None if cli.profile.probes.list.is_some() => list(&cli.profile),
        Some(Task::Serve(options)) => serve::run(&options),
        None => run::run(&cli.profile),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        say!("{error:#}");
        FAILURE
    }))
}

fn list(args: &ProfileArgs) -> anyhow::Result<u8> {
    let lists =
        [args.probes.list.as_deref().unwrap_or_default(), &args.run.instrument, &args.probes.probe];
    let patterns = lists.into_iter().find(|it| !it.is_empty());
    let patterns = patterns.context("--list needs a pattern, as in `--list '*'`")?;
    if !args.run.instrument.is_empty() {
        let identity = run::identity(User::invoking().as_ref());
        return instrument::list(patterns, &args.command, identity).map(|()| 0);
    }
    let subject = match &args.command[..] {
        [] => Target::find(args, None, None)?.subject(args),
        command => Subject::Command(command.to_vec()),
    };
    probes::list(patterns, &subject).map(|()| 0)
}
