//! PID namespaces, in each of which the first process is number 1.

use std::process::Command;

use ktau_tests::{Ktaud, Process, Run, Session, lab, shell, workload, wrapped};

pub const NEW_NAMESPACE: &[&str] = &["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"];

/// A server that is process 1 of a namespace, and its pid out here.
pub fn contained(server: &Command) -> (Process, u32) {
    let keeper = Process::serving(&wrapped(NEW_NAMESPACE, server));
    let pid = keeper.children()[0];
    (keeper, pid)
}

/// Has ktaud run in the namespaces of `pid`.
pub fn inside(ktaud: Ktaud, pid: u32) -> Ktaud {
    ktaud.under(&["nsenter", "--pid", "--mount", "--target", &pid.to_string()])
}

/// The end of process 1 would kill ktaud too. nsenter passes no signal on to it.
pub fn interrupt_inside(session: Session) -> Run {
    Process::run(&shell(&format!("kill -INT {}", session.process.children()[0]))).success();
    session.finish().success()
}

#[test]
fn from_the_host_only_the_chosen_process_is_counted() {
    let lab = lab!();
    let [(mut chosen, pid), (mut other, _)] =
        [(); 2].map(|()| contained(&workload("rounds", &["serve"])));
    let session = lab.ktaud(&[]).attach(&[pid]);
    chosen.request(10);
    other.request(20);
    let report = session.detach().report;
    report.thread(pid).assert_work("round", 1, 10);
    assert_eq!((report.threads.len(), &report.thread(pid).more["inner_pid"]), (1, &1.into()));
}

#[test]
fn from_inside_only_the_chosen_process_is_counted() {
    let lab = lab!();
    let [(mut chosen, pid), (mut other, _)] =
        [(); 2].map(|()| contained(&workload("rounds", &["serve"])));
    let session = inside(lab.ktaud(&[]), pid).attach(&[1]);
    chosen.request(10);
    other.request(20);
    let report = interrupt_inside(session).report;
    report.thread(1).assert_work("round", 1, 10);
    assert_eq!(report.threads.len(), 1);
}

#[test]
fn ktaud_may_be_the_first_process_of_a_namespace() {
    let lab = lab!();
    let run =
        lab.ktaud(&[]).under(NEW_NAMESPACE).launch(&workload("family", &["children"])).finish();
    let report = run.success().report;
    report.assert_work("after fork", 1, 30);
    report.assert_work("after spawn", 1, 30);
    assert!(report.threads.iter().all(|thread| thread.pid < 100), "the ids are those inside");
}

#[test]
fn from_a_parent_namespace_a_command_is_followed_into_a_new_one() {
    let lab = lab!();
    let command = wrapped(NEW_NAMESPACE, &workload("family", &["threads"]));
    let report = lab.ktaud(&[]).under(NEW_NAMESPACE).launch(&command).finish().success().report;
    report.thread_named("worker 2").assert_work("work", 1, 200);
    assert_eq!(report.thread_with("parent").more["inner_pid"], 1);
}
