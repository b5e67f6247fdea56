//! `--probe`, `--usdt` and `--list`, on programs that know nothing of ktau.
//!
//! System-wide probes go into every process that runs a file, so each test probes a copy of its
//! own.

mod choosing;
mod files;
mod flow;
mod names;
mod processes;
mod reach;
mod regions;
mod servers;

use std::process::Command;

use ktau_tests::{Ktaud, Lab, Process, Report, Run, workload};

/// A private copy of the workload `probed`, in one of its modes.
fn probed(lab: &Lab, mode: &str) -> Command {
    lab.public(&workload("probed", &[mode]))
}

fn probing(lab: &Lab, patterns: &[&str]) -> Ktaud {
    let options: Vec<_> = patterns.iter().flat_map(|pattern| ["--probe", pattern]).collect();
    lab.ktaud(&options)
}

/// For processes that call a probed function as soon as they start.
fn probing_system_wide(lab: &Lab, patterns: &[&str]) -> Ktaud {
    let options = patterns.iter().flat_map(|pattern| ["--probe", pattern]);
    lab.ktaud(&options.chain(["--probe-system-wide"]).collect::<Vec<_>>())
}

/// Launches a command with probes, and expects it to succeed with the output that it has without.
#[track_caller]
fn launch_unharmed(lab: &Lab, patterns: &[&str], command: &Command) -> Run {
    let alone = Process::run(command).success();
    let run = probing(lab, patterns).launch(command).finish().success();
    assert_eq!(run.ktaud.stdout, alone.stdout);
    run
}

/// The work of the mode `nested`.
#[track_caller]
fn assert_nested(report: &Report) {
    report.assert_work("outer", 3, 9);
    report.assert_work("inner", 12, 60);
    report.function("outer").total.assert_syscalls(&[("getppid", 69)]);
}

/// Sends a line to a serving workload, and returns what it says after `done`.
#[track_caller]
fn ask(server: &mut Process, line: &str) -> String {
    server.send(line);
    server.await_stdout("done")
}

fn source(name: &str) -> String {
    format!("{}/workloads/{name}", env!("CARGO_MANIFEST_DIR"))
}
