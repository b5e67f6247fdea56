//! Programs under seccomp filters, which may kill them for a system call of ktau's.

use ktau_tests::{Process, Report, has_in_btf, lab, workload};

/// The three places of `work` make 30 calls each, with or without regions.
fn assert_totals_and_reason(report: &Report, earlier_calls: u64) {
    assert_eq!(report.sum(|thread| thread.total.getppids()), earlier_calls + 90);
    assert!(report.warnings_about("seccomp") > 0, "{:?}", report.warnings);
}

#[test]
fn a_thread_that_records_already_goes_on_under_a_filter() {
    let run =
        lab!().launch_unharmed(&workload("sandbox", &["filter_after_first_region"])).success();
    run.report.assert_work("before", 1, 10);
    assert_totals_and_reason(&run.report, 10);
}

#[test]
fn a_filter_may_precede_the_first_region_or_the_program() {
    let lab = lab!();
    for mode in ["filter_before_first_region", "filter_before_exec"] {
        let run = lab.launch_unharmed(&workload("sandbox", &[mode])).success();
        assert_totals_and_reason(&run.report, 0);
        run.ktaud.assert_mentions(&["seccomp"]);
    }
}

#[test]
fn a_childs_filter_binds_its_parent_with_a_warning_unless_the_child_has_enrolled() {
    let lab = lab!();
    let report = lab.launch(&workload("sandbox", &["filter_in_child"])).report;
    assert_totals_and_reason(&report, 0);
    assert_eq!(report.warnings_about("has a child that installed"), 1);

    let report = lab.launch(&workload("sandbox", &["filter_in_child", "registered"])).report;
    report.assert_work("new thread", 1, 30);
    assert_eq!(report.warnings_about("has a child that installed"), 0);
}

#[test]
fn the_filter_of_a_child_of_fork_spares_its_parent_whichever_thread_forked() {
    let report = lab!().launch(&workload("sandbox", &["filter_in_threads_child"])).success().report;
    report.assert_work("new thread", 1, 30);
    report.assert_work("new child", 1, 30);
    assert_eq!(report.warnings_about("has a child that installed"), 0);
}

#[test]
fn a_filtered_program_is_not_woken() {
    let lab = lab!();
    let mut target = Process::serving(&workload("sandbox", &["filter_before_attach"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.send("go");
    target.finish().success();
    assert_totals_and_reason(&session.finish().success().report, 0);
}

/// Strict mode also takes the cycle counter away, and with it every clock that needs no call.
#[test]
fn strict_mode_ends_the_recording_but_not_the_program() {
    let report = lab!().launch_unharmed(&workload("sandbox", &["strict_mode"])).success().report;
    report.assert_work("before", 1, 10);
    assert_eq!(report.thread_with("before").total.routine("SYSCALL", "write").calls, 10);
    assert_eq!(report.warnings_about("seccomp"), 1);
}

#[test]
fn a_filter_that_allows_ktau_costs_nothing_and_denied_calls_count() {
    let report = lab!().launch_unharmed(&workload("sandbox", &["lenient_filter"])).success().report;
    report.function("denied").total.assert_syscalls(&[("getuid", 10)]);
    // Before Linux 5.11 the kernel does not say what a filter allows.
    if !has_in_btf("allow_native") {
        return assert_totals_and_reason(&report, 0);
    }
    for place in ["same thread", "new thread", "new child"] {
        report.assert_work(place, 1, 30);
    }
}
