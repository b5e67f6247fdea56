//! `ktaud --counter`.

use std::path::Path;

use ktau_tests::{Process, lab, workload};

use crate::traces::{assert_replays_exactly, json};

/// A counter's self and total values for the first function of this name.
pub fn values(output: &Path, function: &str, counter: &str) -> [u64; 2] {
    let report = json(output);
    let threads = report["threads"].as_array().unwrap().iter();
    let mut rows = threads.flat_map(|thread| thread["functions"].as_array().unwrap());
    let row = rows.find(|row| row["name"] == function).unwrap();
    ["self", "total"].map(|cost| row[cost]["counters"][counter].as_u64().unwrap())
}

#[test]
fn software_events_are_exact_and_reading_them_is_no_system_call_of_the_programs() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--counter", "page-faults,context-switches", "--trace"]);
    let run = ktaud.launch(&workload("traced", &["varied"])).finish().success();
    let [inner, outer, naps] = ["inner", "outer", "naps"].map(|name| run.report.function(name));
    inner.total.assert_syscalls(&[("getppid", 7)]);
    outer.own.assert_syscalls(&[]);
    // The first use of some code or stack may fault too, and the tracepoints see the same.
    let faults = [&outer.own, &outer.total].map(|cost| cost.group("EXCEPT").calls);
    assert!((60..70).contains(&faults[0]) && (100..120).contains(&faults[1]), "{faults:?}");
    assert_eq!(values(&run.output, "outer", "page-faults"), faults);
    let switches = naps.total.group("SCHED").calls;
    assert!(switches >= 5);
    assert_eq!(values(&run.output, "naps", "context-switches"), [switches; 2]);
    assert_eq!(run.report.losses["counter_reads_failed"], 0);
    assert!(run.text().contains("page-faults"));
    assert_replays_exactly(&lab, &run);
}

#[test]
fn probed_functions_have_counters() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--counter", "page-faults", "--probe", "step_*"]);
    let run = ktaud.launch(&workload("traced_unlinked", &[])).finish().success();
    let [faults, _] = values(&run.output, "step_inner", "page-faults");
    assert!((60..66).contains(&faults), "{faults}");
    let [own, total] = values(&run.output, "step_outer", "page-faults");
    assert_eq!(total, own + faults);
}

#[test]
fn a_hardware_event_is_counted_or_said_to_be_missing() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--counter", "instructions"]);
    let mut probe = std::process::Command::new(ktau_tests::built("ktaud"));
    let tried = Process::run(probe.args([
        "--counter",
        "instructions",
        "-o",
        &lab.path("try"),
        "--",
        "true",
    ]));
    if tried.status != 0 {
        return ktaud.assert_refuses(&["this machine lacks the counter instructions"]);
    }
    let run = ktaud.launch(&workload("traced", &["varied"])).finish().success();
    let ([own, total], [inner, _]) = (
        values(&run.output, "outer", "instructions"),
        values(&run.output, "inner", "instructions"),
    );
    assert!(own > 60 && inner > 40 && total == own + inner, "{own} {inner} {total}");
}

#[test]
fn unknown_repeated_and_too_many_counters_are_refused() {
    let lab = lab!();
    for (events, words) in [
        ("bogus", "choose among cycles"),
        ("page-faults,page-faults", "given twice"),
        ("cycles,instructions,branches,page-faults,task-clock", "at most 4"),
    ] {
        lab.ktaud(&["--counter", events]).assert_refuses(&[words]);
    }
}
