//! Unusual ways into the kernel, unusual names, and ktau's own work.

use std::collections::BTreeSet;

use ktau_tests::{Lab, Run, lab, workload};

fn unharmed(lab: &Lab, mode: &str) -> Run {
    lab.launch_unharmed(&workload("oddities", &[mode])).success()
}

#[test]
fn a_system_call_has_one_name_in_both_abis() {
    let report = unharmed(&lab!(), "compat_calls").report;
    report.function("both abis").total.assert_syscalls(&[("getppid", 110)]);
}

#[test]
fn system_calls_that_do_not_exist_are_counted() {
    let report = unharmed(&lab!(), "unknown_calls").report;
    assert_eq!(report.function("unknown").total.group("SYSCALL").calls, 4);
    report.function("later").total.assert_syscalls(&[("getppid", 30)]);
}

#[test]
fn faults_that_never_complete_heal() {
    let report = unharmed(&lab!(), "bad_addresses").report;
    assert_eq!(report.function("bad addresses").total.routine("SIGNAL", "SIGSEGV").calls, 10);
    report.function("bad buffer").total.assert_syscalls(&[("read", 1)]);
    let later = &report.function("later").total;
    later.assert_syscalls(&[("getppid", 30), ("clock_nanosleep", 1)]);
    assert!(later.group("EXCEPT").time_ns < later.group("SYSCALL").time_ns, "no fault stays open");
}

#[test]
fn awkward_names_stay_distinct() {
    let run = unharmed(&lab!(), "odd_names");
    let thread = run.report.thread_with("<&>");
    let work: BTreeSet<_> =
        thread.functions.iter().map(|function| function.total.getppids()).collect();
    assert_eq!((work, thread.functions.len()), ((1..=13).collect(), 13));
    thread.assert_work("quote\"d", 1, 1);
    thread.assert_work(&("x".repeat(4095) + "b"), 1, 13);
    assert!(!run.text().contains("new\nline"), "a name cannot break a row of the table");
}

#[test]
fn names_are_known_by_their_text() {
    let report = unharmed(&lab!(), "reused_buffer").report;
    report.assert_work("name 1", 2, 1);
    report.assert_work("name 2", 1, 2);
    report.assert_work("name 3", 1, 3);
}

#[test]
fn the_work_of_ktau_itself_is_charged_to_no_function() {
    let report = unharmed(&lab!(), "new_regions").report;
    let (thread, parent) = (report.thread_with("parent"), report.function("parent"));
    assert_eq!(thread.functions.len(), 2001);
    parent.total.assert_syscalls(&[]);
    assert_eq!(parent.total.group("EXCEPT").calls, 0);
    assert!(thread.ktau_ns > 0);
}
