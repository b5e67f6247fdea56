//! The package's examples.

use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, Process, lab, require_programs};

use super::python;
use crate::library::{by_itself, named};

fn example(lab: &Lab, options: &[&str], name: &str) -> Command {
    let mut python = python(lab, "python3");
    python.args(options).arg(format!("{CHECKOUT}/profiler-python/examples/{name}"));
    python
}

#[test]
fn regions_are_blocks_and_decorators() {
    require_programs!("python3");
    let lab = lab!();
    let regions = example(&lab, &[], "regions.py");
    assert_eq!(Process::run(&regions).success().stdout, "fetched 7\nsystem calls: not measured\n");
    let run = lab.launch(&regions);
    assert_eq!(run.ktaud.stdout, "fetched 7\nsystem calls: 1\n");
    run.report.assert_work("load", 1, 0);
    run.report.assert_work("parse", 3, 3);
    run.report.assert_work("fetch", 2, 1);
    run.report.assert_work("rows", 3, 2);
    assert_eq!(run.report.function("rows").more["errors"], 0);
    assert_eq!(run.report.function("check").more["errors"], 1);
    assert_eq!(run.report.function("fetch").more["errors"], 0);
    assert_eq!(named(run.report.thread_with("load"), "labels", "pure python")["calls"], 3);
    assert_eq!(run.report.warnings, [""; 0]);
}

#[test]
fn every_function_is_a_region_in_threads_and_children() {
    require_programs!("python3");
    let lab = lab!();
    let mut workers = example(&lab, &["-m", "ktau"], "workers.py");
    let advice = "nothing is recording";
    assert_eq!(Process::run(&workers).success().stderr.matches(advice).count(), 1);
    let run = lab.launch(&workers);
    assert!(!run.ktaud.stderr.contains(advice), "{}", run.ktaud.stderr);
    let report = run.report;
    let work = report
        .threads_with("work")
        .into_iter()
        .map(|thread| thread.function("work").own.getppids());
    let mut work: Vec<_> = work.collect();
    work.sort_unstable();
    assert_eq!(work, [1, 2, 3, 4]);
    report.thread_named("reader").assert_work("work", 1, 2);
    assert_eq!(report.warnings_about("region"), 0);
    let (alone, report) = by_itself(&lab, &mut workers);
    assert_eq!((&*alone.stderr, report.threads_with("work").len()), ("", 4));
}
