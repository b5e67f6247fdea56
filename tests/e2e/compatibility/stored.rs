//! What the release writes opens whole, and gives the figures that the release gives.

use std::fs;
use std::process::Command;

use ktau_tests::{Build, Lab, Link, Process, Report, lab, require_programs};

use super::{assert_kept, assert_whole, ktau_of, program_of};
use crate::cluster::mpirun;

/// Holds the report of `new` by this build against that of `old` by the release.
#[track_caller]
fn assert_same_report(released: &Build, old: &str, new: &str) -> Report {
    let old = ktau_of(released, &["report", old, "--format", "json"]);
    let new = ktau_of(&Build::current(), &["report", new, "--format", "json"]);
    assert_kept(&old.parse().unwrap(), &new.parse().unwrap(), "");
    Report::parse(&new)
}

/// The output directory of the release's ktaud with these options.
fn record(released: &Build, lab: &Lab, options: &[&str]) -> String {
    let mut program = program_of(released, Link::Static, lab);
    let run = lab.ktaud_of(released, options).launch(program.arg("serve")).finish().success();
    run.output.display().to_string()
}

/// Replays a trace with both builds, and returns this one's report.
#[track_caller]
fn assert_same_replay(released: &Build, output: &str, window: &[&str]) -> Report {
    let [old, new] = ["old", "new"].map(|side| format!("{output}-{side}{}", window.len()));
    for (build, replayed) in [(released, &old), (&Build::current(), &new)] {
        ktau_of(build, &[&["replay", output, "-o", replayed], window].concat());
    }
    assert_same_report(released, &old, &new)
}

#[test]
fn records_and_traces_with_labels_counters_and_slowest_calls() {
    let (released, lab) = (released!(), lab!());
    let output = record(&released, &lab, &["--trace", "--slowest=3", "--counter=page-faults"]);
    let report = assert_same_report(&released, &output, &output);
    assert_whole(&report);
    assert_eq!(report.function("handle").slowest.len(), 3);

    assert_same_replay(&released, &output, &[]).assert_work("parse", 20, 60);
    let halfway = format!("{}ns", report.thread_with("handle").total.wall_ns / 2);
    assert_same_replay(&released, &output, &["--from", &halfway]);
    for view in ["--tree", "--kernel", "--noise", "--latency", "--stats", "--tail=handle"] {
        assert_ne!(ktau_of(&Build::current(), &["report", &output, view]), "", "{view}");
    }
    for format in ["folded", "html", "perfetto", "pprof"] {
        let file = lab.path(format);
        ktau_of(&Build::current(), &["report", &output, "--format", format, "-o", &file]);
        assert!(fs::read(file).unwrap().len() > 100, "{format}");
    }
}

#[test]
fn records_and_traces_with_probes() {
    let (released, lab) = (released!(), lab!());
    let output = record(&released, &lab, &["--trace", "--probe", "parse_request"]);
    let recorded = assert_same_report(&released, &output, &output);
    for report in [recorded, assert_same_replay(&released, &output, &[])] {
        report.assert_work("parse_request", 20, 0);
        report.assert_work("parse", 20, 60);
    }
}

#[test]
fn records_of_children_that_include_their_parents() {
    let (released, lab) = (released!(), lab!());
    let output = record(&released, &lab, &["--on-fork", "include", "--layout", "multi"]);
    assert_eq!(assert_same_report(&released, &output, &output).threads_with("handle").len(), 2);
}

#[test]
fn records_of_a_program_that_profiled_itself() {
    let (released, lab) = (released!(), Lab::default());
    let (mut program, output) = (program_of(&released, Link::Static, &lab), lab.path("out"));
    Process::run(program.arg("alone").env("PROFILEDIR", &output)).success();
    assert_eq!(assert_same_report(&released, &output, &output).function("handle").calls, 20);
}

#[test]
fn records_of_mpi_ranks() {
    let (released, lab) = (released!(), lab!());
    require_programs!("mpicc", "mpirun");
    let _node = lab.serve_of(&released, "socket", &[], &[]);
    let mut mpicc = Command::new("mpicc");
    mpicc.arg(released.source("tests/mpi/solver.c")).args(["-o", &lab.path("solver")]);
    Process::run(&mpicc).success();
    let mut job = mpirun(&lab, "--allow-run-as-root -np 2");
    job.arg(released.file("ktau")).args(["run", "--mpi", "-o", "prof", "--", "./solver", "3"]);
    Process::run(&job).success();

    let output = lab.path("prof");
    let report = assert_same_report(&released, &output, &output);
    let ranks = report.threads_with("MPI_Allreduce");
    assert_eq!(ranks.iter().map(|thread| thread.node).collect::<Vec<_>>(), [0, 1]);
    let by_rank = ktau_of(&Build::current(), &["report", &output, "--by", "rank"]);
    assert!(by_rank.contains("2 ranks"), "{by_rank}");
}

#[test]
fn tables_and_comparisons_keep_their_columns_and_fields() {
    let (released, lab) = (released!(), lab!());
    let [before, after] = [(); 2].map(|()| record(&released, &lab, &["--counter=page-faults"]));
    let of_both =
        |arguments: &[&str]| [&released, &Build::current()].map(|build| ktau_of(build, arguments));

    let [old, new] = of_both(&["diff", &before, &after, "--format", "json"]);
    assert_kept(&old.parse().unwrap(), &new.parse().unwrap(), "");
    let [old, new] = of_both(&["report", &before, "--format", "csv"]);
    let [old, new] = [&old, &new].map(|table| table.lines().next().unwrap());
    assert!(new.starts_with(old), "columns may be added only at the end:\n{old}\n{new}");
}

#[test]
fn budget_files_give_the_same_verdicts() {
    const BUDGETS: &str = r#"
        [[budget]]
        function = "handle"
        max = { syscalls = LIMIT, calls = 20, errors = 4, signals = 0 }
        warm_up = { syscalls = 10 }

        [[budget]]
        function = "parse"
        self = true
        max = { p99 = "60s" }
        max_per_call = { "SYSCALL:getppid.calls" = 3, "TCP.calls" = 0 }
        warm_up = { calls = 1 }
    "#;
    let (released, lab) = (released!(), lab!());
    let (output, file) = (record(&released, &lab, &[]), lab.path("budgets.toml"));
    for (limit, is_over) in [("90", false), ("89", true)] {
        fs::write(&file, BUDGETS.replace("LIMIT", limit)).unwrap();
        let [old, new] = [&released, &Build::current()].map(|build| {
            let mut check = Command::new(build.file("ktau"));
            let ended = Process::run(check.args(["check", &output, "--budgets", &file]));
            // The verdict and the function of each line.
            let lines = ended.stdout.lines().filter_map(|line| line.split_once(": "));
            (ended.status, lines.map(|(start, _)| start.to_owned()).collect::<Vec<_>>())
        });
        assert_eq!(new, old);
        assert_eq!((new.0 == 1, new.1.len()), (is_over, 7), "{new:?}");
    }
}
