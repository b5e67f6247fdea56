//! Probes touch the targets alone, and what that costs is counted.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, Report, Session, eventually, lab, shell, workload};

use super::{ask, probed, probing};

fn moving(lab: &Lab, mode: &str) -> Command {
    lab.public(&workload("moving", &[mode]))
}

/// Returns once so many processes have been given their probes late.
fn await_late_probes(session: &Session, processes: u64) {
    eventually("the probes are placed", || {
        (session.snapshot(|_| true).losses["probes_placed_late"] >= processes).then_some(())
    });
}

#[test]
fn a_bystander_has_no_breakpoint_and_no_raised_semaphore() {
    let lab = lab!();
    let (hot, orders) = (probed(&lab, "hot"), probed(&lab, "orders"));
    for withheld in ["", "uprobe_multi"] {
        let mut targets = [&hot, &orders].map(Process::serving);
        let mut earlier = [&hot, &orders].map(Process::serving);
        let ktaud = lab.ktaud(&["--probe", "tiny", "--usdt", "order__start..order__done"]);
        let session =
            ktaud.env("KTAU_WITHOUT_HOOKS", withheld).attach(&targets.each_ref().map(Process::pid));
        let mut later = [&hot, &orders].map(Process::serving);
        let states = |pair: &mut [Process; 2]| pair.each_mut().map(|server| ask(server, "5"));
        assert_eq!(states(&mut targets), ["probed", "1 1"]);
        assert_eq!(states(&mut earlier), ["untouched", "0 0"]);
        // It compares its code with what that was at its start, so only the semaphores tell.
        assert_eq!(states(&mut later)[1], "0 0");
        let report = session.detach().report;
        report.assert_work("tiny", 5, 0);
        assert_eq!(report.losses["probes_placed_late"], 0);
    }
}

#[test]
fn a_bystander_that_moves_its_code_survives() {
    let lab = lab!();
    let command = moving(&lab, "serve");
    let mut earlier = Process::serving(&command);
    let mut session = probing(&lab, &["triple"]).launch(&command);
    session.process.await_stdout("ready");
    let mut later = Process::serving(&command);
    assert_eq!([ask(&mut earlier, "1"), ask(&mut later, "1")], ["4", "4"]);
    ask(&mut session.process, "0");
    session.finish().success().report.assert_work("triple", 1, 0);
}

#[test]
fn a_target_that_its_probes_kill_is_reported() {
    let lab = lab!();
    let run = probing(&lab, &["triple"]).launch(&moving(&lab, "at_once")).finish();
    assert_eq!(run.ktaud.status, 128 + 5);
    run.ktaud.assert_mentions(&["SIGTRAP", "probes killed it", "without --probe"]);
    assert_eq!(run.report.warnings_about("probes killed it"), 1);
}

#[test]
fn code_that_was_moved_before_the_attach_is_reported() {
    let lab = lab!();
    let mut target = Process::serving(&moving(&lab, "serve"));
    ask(&mut target, "1");
    let session = probing(&lab, &["triple"]).attach(&[target.pid()]);
    assert_eq!(ask(&mut target, "0"), "4");
    let report = session.detach().report;
    assert_eq!(report.warnings_about("has moved code"), 1);
    assert_eq!(report.warnings_about("no probed call was seen"), 1);
}

#[test]
fn forked_workers_get_probes_of_their_own_and_are_counted_as_late() {
    let lab = lab!();
    for withheld in ["", "uprobe_multi"] {
        let ktaud = probing(&lab, &["inner"]).env("KTAU_WITHOUT_HOOKS", withheld);
        let mut session = ktaud.launch(&probed(&lab, "workers"));
        session.process.await_stdout("ready");
        await_late_probes(&session, 4);
        let report = session.finish().success().report;
        assert_eq!(report.threads_with("inner").len(), 4);
        assert_eq!(calls(&report, "inner"), 4);
        assert_eq!(report.losses["probes_placed_late"], 4);
        assert_eq!(report.warnings_about("--probe-system-wide"), 1);
    }
}

#[test]
fn each_short_process_of_a_script_is_whole_or_counted() {
    let lab = lab!();
    let mut script = shell(r#"for round in 1 2 3 4 5 6 7 8; do "$0" nested; done"#);
    script.arg(probed(&lab, "nested").get_program());
    let report = probing(&lab, &["outer"]).launch(&script).finish().success().report;
    let whole = report.threads_with("outer");
    let whole = whole.iter().filter(|thread| thread.function("outer").calls == 3).count() as u64;
    assert!(whole + report.losses["probes_placed_late"] >= 8, "{whole} are whole");

    let system_wide = lab.ktaud(&["--probe", "outer", "--probe-system-wide"]);
    let report = system_wide.launch(&script).finish().success().report;
    assert_eq!((calls(&report, "outer"), report.losses["probes_placed_late"]), (24, 0));
}

#[test]
fn probes_outlive_the_first_thread() {
    let lab = lab!();
    for withheld in ["", "uprobe_multi"] {
        let ktaud = probing(&lab, &["triple"]).env("KTAU_WITHOUT_HOOKS", withheld);
        let mut session = ktaud.launch(&moving(&lab, "without_first_thread"));
        session.process.await_stdout("ready");
        let status = format!("/proc/{}/status", session.process.children()[0]);
        eventually("the first thread has ended", || {
            fs::read_to_string(&status).unwrap().contains("(zombie)").then_some(())
        });
        // Without batches the probes have to be bound to the other thread, which takes a moment.
        let mut asked = 0;
        eventually("a call is counted", || {
            asked += 1;
            ask(&mut session.process, "0");
            (calls(&session.snapshot(|_| true), "triple") > 0).then_some(())
        });
        let report = session.finish().success().report;
        assert!(calls(&report, "triple") == asked || report.losses["probes_placed_late"] == 1);
    }
}

fn calls(report: &Report, function: &str) -> u64 {
    report.sum(|thread| thread.find(function).map_or(0, |row| row.calls))
}
