//! The wheel, installed by pip, and its examples.

use std::process::Command;

use ktau_tests::{Lab, Process, Report, built, lab, require_programs};

use super::{CHECKOUT, by_itself, named};

/// Installs the wheel in the lab, and returns an interpreter that finds it.
fn python(lab: &Lab) -> Command {
    let mut backend = Command::new("python3");
    backend.arg(format!("{CHECKOUT}/profiler-python/wheel_backend.py"));
    let wheel =
        Process::run(backend.arg(lab.directory()).arg(built("libktau.so"))).success().stdout;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--no-index", "--disable-pip-version-check", "--target"]);
    Process::run(pip.arg(lab.path("site")).arg(wheel.trim())).success();

    let mut python = Command::new("python3");
    python.env("PYTHONPATH", lab.path("site")).env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

fn example(lab: &Lab, options: &[&str], name: &str) -> Command {
    let mut python = python(lab);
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

#[test]
fn a_failing_script_has_the_traceback_and_status_of_plain_python() {
    require_programs!("python3");
    let lab = lab!();
    let script = lab.path("failing.py");
    std::fs::write(&script, "def load():\n    raise ValueError('no')\nload()\n").unwrap();
    let plain = Process::run(Command::new("python3").arg(&script));
    let mut profiled = python(&lab);
    let profiled =
        Process::run(profiled.args(["-m", "ktau"]).arg(&script).env("PROFILEDIR", lab.path("own")));
    assert_eq!((profiled.status, profiled.stderr), (plain.status, plain.stderr));
    assert_eq!(Report::read(&lab.directory().join("own")).function("load").calls, 1);
}
