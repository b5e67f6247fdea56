//! The two promises to users of the release: their programs keep working, and what they stored
//! opens whole. `cargo xtask test` builds the release's commit for these tests.

/// The release's [`Build`]. Leaves the test as `require!` does if there is none.
macro_rules! released {
    () => {{
        let folder = std::env::var_os("KTAU_RELEASED").map(std::path::PathBuf::from);
        let folder = folder.filter(|folder| folder.exists());
        ktau_tests::require!(folder.is_some(), "use `cargo xtask test compatibility`");
        ktau_tests::Build::of_revision(&folder.unwrap())
    }};
}

mod fixtures;
mod interface;
mod programs;
mod stored;

use std::collections::BTreeMap;
use std::process::Command;

use ktau_tests::{Build, Lab, Link, Process, Report};
use serde_json::Value;

/// The standard output of a build's `ktau`.
#[track_caller]
fn ktau_of(build: &Build, arguments: &[&str]) -> String {
    Process::run(Command::new(build.file("ktau")).args(arguments)).success().stdout
}

/// `workloads/released.c`, compiled with a build's headers and library.
fn program_of(build: &Build, link: Link, lab: &Lab) -> Command {
    let mut program = Command::new(build.compile("released", Some(link), lab.directory()));
    program.current_dir(lab.directory());
    program
}

/// Asserts that a profile has all that `workloads/released.c` does.
#[track_caller]
fn assert_whole(report: &Report) {
    report.assert_work("handle", 20, 40);
    report.assert_work("parse", 20, 60);
    report.assert_work("paused", 1, 0);
    report.assert_work("in a thread", 1, 7);
    report.assert_work("in a child", 1, 11);
    report.assert_work("after an exec", 1, 13);
    assert_eq!(report.function("handle").more["errors"], 4);
    let thread = report.thread_with("handle");
    assert_eq!(thread.name, "server");
    assert_eq!(thread.more["metadata"]["mode"], "test");
    assert_eq!(thread.more["labels"][0]["name"], "fast");
    assert_eq!(thread.more["user_events"][0]["count"], 20);
}

/// Fields may be added. Estimates and warnings may improve.
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), _) => {
            let may_change = |key: &str| key.starts_with("estimated_") || key == "warnings";
            for (key, old) in old.iter().filter(|(key, _)| !may_change(key)) {
                let new = new.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
                if key == "causes" {
                    assert_eq!(by_cause(old), by_cause(new), "{place}.{key}");
                } else {
                    assert_kept(old, new, &format!("{place}.{key}"));
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_kept(old, new, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// The figures of each cause. The release listed causes in the order in which it had met them, and
/// so promised none.
fn by_cause(causes: &Value) -> BTreeMap<[String; 5], [u64; 3]> {
    let mut sums = BTreeMap::<_, [u64; 3]>::new();
    for cause in causes.as_array().unwrap() {
        let identity = ["name", "cause", "routine", "task", "pid"].map(|it| cause[it].to_string());
        let sum = sums.entry(identity).or_default();
        for (sum, figure) in sum.iter_mut().zip(["calls", "time_ns", "exclusive_ns"]) {
            *sum += cause[figure].as_u64().unwrap();
        }
    }
    sums
}
