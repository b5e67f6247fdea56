//! Gets a [`Report`] from the `ktau` program, and checks it.

use std::path::Path;
use std::process::Command;

use crate::{Process, Report, built, invariants};

/// The `ktau` program.
pub fn ktau(arguments: &[&str]) -> Command {
    let mut command = Command::new(built("ktau"));
    command.args(arguments);
    command
}

impl Report {
    /// Reads an output directory, and checks the sums and invariants of every row.
    #[track_caller]
    pub fn read(directory: &Path) -> Self {
        Self::parse(&Process::run(&Self::command(directory)).success().stdout)
    }

    /// The same with call paths, for a small profile.
    #[track_caller]
    pub fn read_with_paths(directory: &Path) -> Self {
        let mut command = ktau(&["report", "--format", "json"]);
        Self::parse(&Process::run(command.arg(directory)).success().stdout)
    }

    /// The command that prints a directory's report. Call paths, which can run to gigabytes, are
    /// left out.
    pub fn command(directory: &Path) -> Command {
        let mut command = ktau(&["report", "--format", "json", "--no-paths"]);
        command.arg(directory);
        command
    }

    /// As [`Report::read`], from the text of a report.
    #[track_caller]
    pub fn parse(json: &str) -> Self {
        Self::parse_checked(json, false)
    }

    /// The same for a window of a history, in which a call may have begun earlier.
    #[track_caller]
    pub fn parse_window(json: &str) -> Self {
        Self::parse_checked(json, true)
    }

    #[track_caller]
    fn parse_checked(json: &str, is_window: bool) -> Self {
        let report = serde_json::from_str(json).expect("the report has the documented form");
        invariants::check(&report, is_window);
        report
    }
}
