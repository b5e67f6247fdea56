//! `--instrument`, on programs that know nothing of ktau.

mod choosing;
mod flow;
mod programs;

use std::collections::BTreeMap;
use std::process::Command;

use ktau_tests::{Ktaud, Lab, Process, Report, Run};

fn instrumenting(lab: &Lab, patterns: &[&str]) -> Ktaud {
    let options: Vec<_> = patterns.iter().flat_map(|pattern| ["--instrument", pattern]).collect();
    lab.ktaud(&options)
}

/// Expects the command to succeed with the output that it has by itself.
#[track_caller]
fn launch_unharmed(lab: &Lab, patterns: &[&str], command: &Command) -> Run {
    let alone = Process::run(command).success();
    let run = instrumenting(lab, patterns).launch(command).finish().success();
    assert_eq!(run.ktaud.stdout, alone.stdout);
    run
}

/// The calls of each function, in all threads.
fn calls(report: &Report) -> BTreeMap<&str, u64> {
    let mut calls = BTreeMap::new();
    for function in report.threads.iter().flat_map(|thread| &thread.functions) {
        *calls.entry(function.name.as_str()).or_default() += function.calls;
    }
    calls
}

/// Asserts that the profile has the calls that the workload has counted itself and printed.
#[track_caller]
fn assert_calls_are_as_counted(stdout: &str, report: &Report) {
    let mut counted = BTreeMap::<_, u64>::new();
    for line in stdout.lines().filter_map(|line| line.strip_prefix("calls ")) {
        let (name, count) = line.split_once(' ').unwrap();
        *counted.entry(name).or_default() += count.parse::<u64>().unwrap();
    }
    let mut recorded = calls(report);
    recorded.retain(|name, _| counted.contains_key(name));
    assert!(!counted.is_empty());
    assert_eq!(recorded, counted);
}
