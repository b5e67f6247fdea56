//! However a thread or a process ends, finished calls are there and open ones are marked.

use ktau_tests::{Report, Signal, lab, workload};

fn assert_work_survives(report: &Report) {
    report.assert_work("finished", 3, 30);
    report.assert_work("unfinished", 1, 5);
    assert_eq!(["finished", "unfinished"].map(|name| report.function(name).open), [false, true]);
}

#[test]
fn killed_crashed_and_abrupt_programs_lose_nothing() {
    let lab = lab!();
    for (mode, status) in [("killed", 128 + 9), ("crashes", 128 + 11), ("exits", 3)] {
        let run = lab.launch_unharmed(&workload("endings", &[mode]));
        assert_eq!(run.ktaud.status, status);
        assert_work_survives(&run.report);
    }
}

#[test]
fn signals_to_ktaud_reach_the_command() {
    let lab = lab!();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let mut session = lab.ktaud(&[]).launch(&workload("endings", &["awaits_signal"]));
        session.process.await_stdout("ready");
        session.process.signal(signal);
        let run = session.finish();
        assert_eq!(run.ktaud.status, signal.as_raw(), "the command's handler gives this status");
        assert_work_survives(&run.report);
    }
}

#[test]
fn regions_work_while_threads_and_programs_are_torn_down() {
    let report = lab!().launch_unharmed(&workload("endings", &["teardown"])).success().report;
    report.assert_work("at exit", 1, 6);
    let dead = report.thread_with("three");
    dead.assert_work("three", 1, 3);
    dead.assert_work("destructor", 1, 4);
    assert!(["one", "two", "three"].iter().all(|name| dead.function(name).open));
    let outlived_ns = report.function("after the thread").total.wall_ns;
    let main = report.thread_with("at exit");
    assert!(
        dead.total.wall_ns + outlived_ns <= main.total.wall_ns + main.ktau_ns,
        "it ends at its exit"
    );
}

#[test]
fn a_region_is_no_cancellation_point() {
    let report = lab!().launch_unharmed(&workload("endings", &["cancelled"])).success().report;
    report.assert_work("before cancellation", 1, 30);
    report.assert_work("later", 1, 30);
}
