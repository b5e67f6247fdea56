//! What `tests/fixtures` holds of the release. These tests need no history.

use std::fs;
use std::path::Path;
use std::process::Command;

use ktau_tests::{Lab, Process, Report, built, ktau, require_programs};

use super::assert_kept;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

/// What `workloads/app.c` did in the recorded run.
fn assert_fifty_requests(report: &Report) {
    report.assert_work("parse", 50, 50);
    report.assert_work("handle", 50, 0);
    report.function("handle").total.assert_syscalls(&[("clock_nanosleep", 1), ("getppid", 50)]);
}

#[test]
fn a_record_of_format_1_gives_the_report_that_it_first_gave() {
    let now = Process::run(&ktau(&["report", FORMAT_1, "--format", "json"])).success().stdout;
    assert_fifty_requests(&Report::parse(&now));
    let first = fs::read_to_string(format!("{FORMAT_1}/report.json")).unwrap();
    let [first, now] = [first, now].map(|json| serde_json::from_str(&json).unwrap());
    assert_kept(&first, &now, "");
}

#[test]
fn a_trace_of_format_1_replays_to_its_record() {
    let lab = Lab::default();
    let output = lab.path("replayed");
    Process::run(&ktau(&["replay", FORMAT_1, "-o", &output])).success();
    let [recorded, replayed] = [FORMAT_1, &output].map(|folder| Report::read(Path::new(folder)));
    assert_fifty_requests(&replayed);
    for name in ["handle", "parse"] {
        let [recorded, replayed] = [&recorded, &replayed].map(|run| &run.function(name).total);
        assert_eq!((replayed.wall_ns, &replayed.groups), (recorded.wall_ns, &recorded.groups));
    }
}

#[test]
fn the_library_exports_the_listed_symbols() {
    require_programs!("nm");
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]).arg(built("libktau.so"));
    let exported = Process::run(&nm).success().stdout;
    let listed = include_str!("../../fixtures/symbols.txt");
    let only_in = |one: &str, other: &str| -> Vec<String> {
        let is_lacking = |name: &&str| !other.lines().any(|line| line == *name);
        one.lines().filter(is_lacking).map(String::from).collect()
    };
    assert_eq!(only_in(listed, &exported), [""; 0], "programs that use these would break");
    assert_eq!(only_in(&exported, listed), [""; 0], "add these to tests/fixtures/symbols.txt");
}
