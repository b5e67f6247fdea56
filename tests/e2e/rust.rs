//! The Rust interface, and the example of `cargo xtask demo`.

use std::process::Command;

use ktau_tests::{built, lab};

use crate::stacks::assert_unwound;

fn regions(mode: &str) -> Command {
    let mut command = Command::new(built("examples/regions"));
    command.arg(mode);
    command
}

#[test]
fn attributes_and_scopes_count_exactly() {
    for report in lab!().launch_and_attach(&regions("nested")) {
        report.assert_work("load", 1, 10);
        report.assert_work("parse", 3, 60);
        report.assert_work("early_return", 2, 7);
        report.function("load").total.assert_syscalls(&[("getppid", 70)]);
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn panics_close_scopes() {
    assert_unwound(&lab!().launch_unharmed(&regions("panics")).success().report);
}

#[test]
fn destructors_of_thread_locals_may_have_regions() {
    lab!().launch_unharmed(&regions("teardown")).success().report.assert_work("destructor", 2, 8);
}

#[test]
fn the_global_allocator_may_have_a_region() {
    let report = lab!().launch_unharmed(&regions("allocator")).success().report;
    report.assert_work("allocate", 100, 100);
    assert_eq!(report.thread_with("allocate").total.getppids(), 100, "ktau did not allocate");
}

#[test]
fn the_demo_shows_what_it_promises() {
    let report = lab!().launch(&Command::new(built("examples/demo"))).report;
    let calls = |function, group| report.function(function).total.group(group).calls;
    assert_eq!(calls("compute", "SYSCALL"), 0);
    assert_eq!(calls("nap", "SYSCALL"), 5);
    assert_eq!(calls("take_signals", "SIGNAL"), 5_000);
    assert_eq!(report.function("round_trip").total.routine("TCP", "tcp:sendto").calls, 2_000);
    let faulting = report.threads_with("touch_memory");
    assert_eq!(faulting.len(), 2, "the parent and its child");
    assert!(
        faulting
            .iter()
            .all(|thread| thread.function("touch_memory").total.group("EXCEPT").calls > 0)
    );
}
