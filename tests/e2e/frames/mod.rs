//! Functions that are found on the stacks of programs without marks.

mod code;
mod counts;
mod modes;
mod programs;
mod whole;

use std::process::Command;

use ktau_tests::{Lab, Report, Run};

/// Launches a command with stacks, and expects success.
#[track_caller]
fn launch(lab: &Lab, command: &Command) -> Run {
    lab.ktaud(&["--stacks"]).launch(command).finish().success()
}

#[track_caller]
fn assert_none_lost(report: &Report) {
    assert_eq!(["stack_events_lost", "stacks_folded"].map(|name| report.losses[name]), [0, 0]);
}
