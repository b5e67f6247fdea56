//! Regions that are left by a jump, entered by a signal handler, or simply unbalanced.

use ktau_tests::{Lab, Report, lab, workload};

fn unharmed(lab: &Lab, mode: &str) -> Report {
    lab.launch_unharmed(&workload("stacks", &[mode])).success().report
}

/// `outer` calls `mid` calls `leaf`, which is left 100 times; then `outer` sleeps.
pub fn assert_unwound(report: &Report) {
    report.assert_work("outer", 1, 0);
    report.assert_work("mid", 100, 0);
    report.assert_work("leaf", 100, 100);
    let sleeps = |name| report.function(name).total.routine("SYSCALL", "clock_nanosleep").calls;
    assert_eq!(["outer", "mid", "leaf"].map(sleeps), [1, 0, 0]);
    // Had the stack grown, each `leaf` would hold the next `mid`.
    let leaf = report.function("leaf");
    assert_eq!((leaf.total.wall_ns, leaf.open), (leaf.own.wall_ns, false));
}

#[test]
fn exceptions_close_scopes() {
    let run = lab!().launch_unharmed(&workload("unwinding", &["throws"])).success();
    assert_unwound(&run.report);
    assert_eq!(run.report.warnings, [""; 0]);
}

#[test]
fn siglongjmp_closes_the_scopes_that_it_leaves() {
    let report = unharmed(&lab!(), "jumps");
    assert_unwound(&report);
    assert_eq!(report.losses["calls_without_stop"], 200);
}

#[test]
fn a_handler_nests_in_the_region_that_it_interrupts() {
    let lab = lab!();
    for mode in ["handlers", "signal_stack_below", "signal_stack_above"] {
        let report = unharmed(&lab, mode);
        report.assert_work("handler", 10, 20);
        report.assert_work("interrupted", 1, 10);
        assert_eq!(report.function("interrupted").total.getppids(), 30, "{mode}");
        assert_eq!(report.warnings, [""; 0], "{mode}");
    }
}

#[test]
fn the_first_region_may_lie_in_a_handler_on_a_small_stack() {
    let report = unharmed(&lab!(), "first_region_in_handler");
    report.assert_work("handler", 1, 2);
    report.assert_work("later", 1, 30);
}

#[test]
fn handlers_that_interrupt_ktau_are_recorded_or_counted() {
    let run = lab!().launch(&workload("stacks", &["storm"]));
    let calls = run.ktaud.stdout.trim().strip_prefix("calls ").and_then(|n| n.parse().ok());
    let thread = run.report.thread_with("busy");
    assert_eq!(Some(thread.function("busy").calls), calls);
    let recorded = thread.find("alarm").map_or(0, |alarm| alarm.calls);
    let counted = run.report.losses["boundaries_reentered"];
    assert_eq!(2 * recorded + counted, 2 * 500, "{recorded} {:?}", run.report.actual_losses());
    // A handler that lands in one of ktau's slow paths is cut out with it, whole, and is counted.
    let cut = 500 - thread.total.group("SIGNAL").calls;
    assert_eq!(thread.total.getppids(), 530 - cut);
    assert!(2 * cut <= counted, "{cut} handlers are missing, and {counted} boundaries counted");
    thread.assert_work("later", 1, 30);
}

#[test]
fn a_jump_out_of_ktau_itself_leaves_later_calls_exact() {
    let report = unharmed(&lab!(), "jump_out_of_ktau");
    report.assert_work("later", 1, 30);
}

#[test]
fn a_jump_out_of_a_threads_registration_leaves_later_calls_exact() {
    let run = lab!().launch(&workload("jump_at_registration", &["first_region"]));
    assert_eq!(run.ktaud.stdout, "");
    run.report.assert_work("later", 1, 30);
}

#[test]
fn a_fiber_may_end_a_region_in_another_thread() {
    let report = unharmed(&lab!(), "fibers");
    report.assert_work("later", 1, 30);
    assert!(report.function("fiber").open);
    assert_eq!(report.warnings_about("fiber"), 1, "{:?}", report.warnings);
}

#[test]
fn stray_stops_give_one_warning() {
    let run = lab!().launch_unharmed(&workload("stacks", &["stray_stops"])).success();
    assert_eq!(run.report.warnings_about("never started"), 1, "{:?}", run.report.warnings);
    assert_eq!(run.ktaud.stderr.matches("never started").count(), 1);
    assert_eq!(run.report.losses["stops_without_start"], 5);
    assert!(run.text().contains("never started"));
    run.report.assert_work("later", 1, 30);
    run.report.assert_work("outer", 1, 3);
}

#[test]
fn a_crossed_pair_is_named_and_leaves_later_calls_exact() {
    let report = unharmed(&lab!(), "crossed_pair");
    for what in ["of two\" was still open", "of two\" was stopped without"] {
        assert_eq!(report.warnings_about(what), 1, "{:?}", report.warnings);
    }
    report.assert_work("later", 1, 30);
    for name in ["first of two", "second of two"] {
        assert_eq!(report.function(name).total.getppids(), 0);
    }
}
