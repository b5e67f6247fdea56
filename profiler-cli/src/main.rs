//! `ktau`: reads and compares profiles. Each subcommand has a file of its own.

mod input;
mod output;
mod report;

use std::process::ExitCode;

use clap::Parser;

/// Reports on merged kernel and user profiles.
#[derive(Parser)]
#[command(name = "ktau", version, max_term_width = 100)]
enum Command {
    /// Show a profile as text, or convert it for another tool
    Report(Box<report::Options>),
}

fn main() -> ExitCode {
    let (result, status_on_error) = match Command::parse() {
        Command::Report(options) => (report::run(&options), ExitCode::FAILURE),
    };
    result.unwrap_or_else(|error| {
        output::complain(&error);
        status_on_error
    })
}
