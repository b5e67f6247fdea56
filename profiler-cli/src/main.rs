//! `ktau`: reads and compares profiles. Each subcommand has a file of its own.

mod captures;
mod check;
mod diff;
mod export;
mod input;
mod output;
mod replay;
mod report;
mod rows;
mod run;
mod text_report;
mod top;

use std::process::ExitCode;

use clap::Parser;

const FIRST_STEPS: &str = "\
First make a profile, then look at it:
  sudo ktaud -- ./app    (without root: ktau run -- ./app)
  ktau report";

/// Reports on merged kernel and user profiles.
#[derive(Parser)]
#[command(name = "ktau", version, max_term_width = 100, after_help = FIRST_STEPS)]
enum Command {
    /// Profile a command without root, through `ktaud serve`
    Run(run::Options),
    /// Watch a running ktaud or `ktau run`
    Top(top::Options),
    /// Show a profile as text, or convert it for another tool
    Report(Box<report::Options>),
    /// Turn a trace, or a window of it, into a profile
    Replay(replay::Options),
    /// Hold functions to budgets of system calls, faults or time
    #[command(arg_required_else_help = true)]
    Check(check::Options),
    /// Show what changed between two runs
    Diff(diff::Options),
    /// Serve a directory's figures to Prometheus and to pprof
    Export(export::Options),
}

fn main() -> ExitCode {
    if let Some(status) = ktau_launch::manual::write_if_asked::<Command>() {
        return status;
    }
    let (result, status_on_error) = match ktau_launch::options::parse("ktau run -- ./app") {
        Command::Run(options) => (run::run(&options), ktau_launch::FAILURE.into()),
        Command::Top(options) => (top::run(&options), ExitCode::FAILURE),
        Command::Report(options) => (report::run(&options), ExitCode::FAILURE),
        Command::Replay(options) => (replay::run(&options), ExitCode::FAILURE),
        Command::Check(options) => (check::run(&options), check::UNKNOWN.into()),
        Command::Diff(options) => (diff::run(&options), ExitCode::FAILURE),
        Command::Export(options) => (export::run(&options), ExitCode::FAILURE),
    };
    result.unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        status_on_error
    })
}
