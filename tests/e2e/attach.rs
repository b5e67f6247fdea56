//! `ktaud --pid`: programs that are running already, and that go on afterwards.

use ktau_tests::{Process, lab, workload};

#[test]
fn a_dormant_program_is_woken_each_time() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["serve"]));
    for calls in [10, 20, 30] {
        target.request(1000);
        let session = lab.ktaud(&[]).attach(&[target.pid()]);
        target.request(calls);
        target.request(calls);
        let report = session.detach().report;
        report.assert_work("round", 2, 2 * calls);
        assert_eq!(report.thread(target.pid()).total.getppids(), 2 * calls);
    }
    target.request(1);
    assert_eq!(target.finish().success().stderr, "");
}

#[test]
fn old_and_new_threads_and_children_are_found() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["old_and_new"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.send("go");
    target.finish().success();
    let report = session.finish().success().report;
    for region in ["old thread", "old child", "new thread", "new child"] {
        report.assert_work(region, 1, 30);
    }
    assert_eq!(report.threads.len(), 5);
}

#[test]
fn no_follow_leaves_old_and_new_children_out() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["old_and_new"]));
    let session = lab.ktaud(&["--no-follow"]).attach(&[target.pid()]);
    target.send("go");
    target.finish().success();
    let report = session.finish().success().report;
    report.assert_work("old thread", 1, 30);
    report.assert_work("new thread", 1, 30);
    assert_eq!(report.threads.len(), 3);
}

#[test]
fn only_the_named_processes_are_counted() {
    let lab = lab!();
    let names = ["rounds", "unlinked", "rounds"];
    let mut targets = names.map(|name| Process::serving(&workload(name, &["serve"])));
    let pids = [targets[0].pid(), targets[1].pid()];
    let session = lab.ktaud(&[]).attach(&pids);
    for (target, calls) in targets.iter_mut().zip([10, 20, 40]) {
        target.request(calls);
    }
    // ktaud stays until the last of its targets has ended.
    let [first, mut second, _bystander] = targets;
    first.finish().success();
    second.request(5);
    second.finish().success();
    let report = session.finish().success().report;
    assert_eq!(pids.map(|pid| report.thread(pid).total.getppids()), [10, 25]);
    assert_eq!(report.threads.len(), 2);
}

#[test]
fn a_thread_that_stays_blocked_is_blocked_in_its_system_call() {
    let lab = lab!();
    let target = Process::serving(&workload("unlinked", &["serve"]));
    target.await_sleep();
    let run = lab.ktaud(&["--duration", "1s"]).attach(&[target.pid()]).finish().success();
    run.ktaud.assert_mentions(&["attached to 1 process for 1.00 s\n"]);
    let report = run.report;
    let thread = report.thread(target.pid());
    let wall_ns = thread.total.wall_ns;
    assert!(wall_ns >= 1_000_000_000, "{wall_ns} ns");
    assert_eq!(thread.total.routine("SCHED", "blocked").time_ns, wall_ns);
    assert_eq!(thread.total.routine("SYSCALL", "read").time_ns, wall_ns);
    assert_eq!(thread.more["partial"], true);
    assert_eq!(target.status(), None, "it goes on");
}

#[test]
fn attaching_inside_a_region_leaves_later_calls_exact() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["inside_region"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(10);
    target.finish().success();
    let report = session.finish().success().report;
    report.assert_work("round", 1, 10);
    report.assert_work("later", 1, 30);
    assert_eq!(report.warnings_about("outer"), 1, "{:?}", report.warnings);
}

#[test]
fn a_region_may_begin_under_one_ktaud_and_end_under_the_next() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["inside_while_attached"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.send("go");
    target.request(10);
    let first = session.detach().report;
    assert!(first.function("outer").open);
    assert_eq!(first.function("outer").total.getppids(), 10);

    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(20);
    target.finish().success();
    let second = session.finish().success().report;
    second.assert_work("round", 1, 20);
    second.assert_work("later", 1, 30);
    assert_eq!(second.sum(|thread| thread.total.getppids()), 50);
}

#[test]
fn two_daemons_profile_two_programs() {
    let lab = lab!();
    let mut sessions = [(); 2].map(|()| lab.ktaud(&[]).launch(&workload("rounds", &["serve"])));
    for (session, calls) in sessions.iter_mut().zip([10, 20]) {
        session.process.await_stdout("ready");
        session.process.request(calls);
    }
    for (session, calls) in sessions.into_iter().zip([10, 20]) {
        let report = session.finish().success().report;
        report.assert_work("round", 1, calls);
        assert_eq!(report.threads.len(), 1);
    }
}

#[test]
fn a_second_daemon_on_one_program_does_not_disturb_the_first() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["serve"]));
    let first = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(10);
    let second = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(20);
    assert_eq!(second.detach().report.thread(target.pid()).total.getppids(), 20);
    target.request(40);
    first.detach().report.assert_work("round", 3, 70);
}
