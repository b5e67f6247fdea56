//! What keeps part of a run from being recorded is survived, or counted with its cause.

use std::fs;
use std::path::Path;

use ktau_tests::{
    AS_NOBODY, Process, Report, Signal, eventually, ktau, lab, require, workload, wrapped,
};

use crate::serve::{SOCKET, report, run_as, server};

/// The status of a budget that a whole profile meets.
fn check(directory: impl AsRef<Path>) -> i32 {
    let mut check = ktau(&["check", "--function", "round", "--max", "calls=1000000"]);
    Process::run(check.arg(directory.as_ref())).status
}

#[test]
fn a_second_daemon_counts_what_it_misses_and_takes_over_when_the_first_has_gone() {
    let lab = lab!();
    for signal in [Signal::INT, Signal::KILL] {
        let mut target = Process::serving(&workload("rounds", &["serve"]));
        let first = lab.ktaud(&[]).attach(&[target.pid()]);
        target.request(1);
        let second = lab.ktaud(&["--interval", "50ms"]).attach(&[target.pid()]);
        target.request(1);
        first.process.signal(signal);
        first.process.finish();
        eventually("the second has regions", || {
            target.request(1);
            second.await_snapshot(|_| true).threads_with("round").first().map(drop)
        });
        let run = second.detach();
        assert_eq!(run.report.losses["processes_recording_elsewhere"], 1);
        assert_eq!((run.report.warnings_about("another ktaud"), check(&run.output)), (1, 2));
    }
}

#[test]
fn a_limit_on_file_size_costs_no_regions() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--trace"]).under(&["prlimit", "--fsize=1000000"]);
    let mut session = ktaud.launch(&workload("rounds", &["serve"]));
    session.process.await_stdout("ready");
    session.process.request(10);
    let run = session.finish().success();
    run.report.assert_work("round", 1, 10);
    assert_eq!(check(&run.output), 0);
}

#[test]
fn a_limit_on_file_size_is_named_where_it_binds() {
    let lab = lab!();
    let limited = ["prlimit", "--fsize=100000"];
    let _nodes = [lab.serve(SOCKET, &[], &[]), lab.serve("limited", &limited, &[])];
    let traced = wrapped(&limited, &lab.ktau_run(SOCKET, &["--trace", "-o", "cut"], &server(&lab)));
    let served = lab.ktau_run("limited", &["-o", "served"], &server(&lab));
    for (command, out, loss) in
        [(traced, "cut", "traces_cut"), (served, "served", "threads_not_recorded")]
    {
        let mut job = Process::serving(&command);
        job.request(50_000);
        job.finish().success();
        let report = report(&lab, out);
        assert_eq!(report.sum(|thread| thread.total.getppids()), 50_000);
        assert!(report.losses[loss] > 0 && report.warnings_about("ulimit -f") == 1, "{report:#?}");
    }
}

#[test]
fn a_trace_that_is_removed_with_its_directory_is_counted() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let jobs = [
        lab.ktaud(&["--trace"]).output(lab.path("ktaud")).launch(&server(&lab)).process,
        Process::spawn(&run_as(AS_NOBODY, &lab, &["--trace", "-o", "run"], &server(&lab))),
    ];
    for (mut job, out) in jobs.into_iter().zip([lab.path("ktaud"), lab.path("run")]) {
        job.await_stdout("ready");
        job.request(10);
        eventually("it is removed", || fs::remove_dir_all(&out).ok());
        job.finish().success().assert_mentions(&["the trace is lost"]);
        let report = Report::read(Path::new(&out));
        report.assert_work("round", 1, 10);
        assert_eq!((report.losses["traces_removed"], check(&out)), (1, 2));
    }
}

#[test]
fn a_profile_that_the_service_ends_early_passes_no_budget() {
    let lab = lab!();
    let node = lab.serve(SOCKET, &[], &[]);
    let mut job = Process::serving(&run_as(AS_NOBODY, &lab, &["-o", "out"], &server(&lab)));
    job.request(10);
    node.daemon.signal(Signal::TERM);
    node.daemon.finish().success();
    job.finish().success();
    assert_eq!((report(&lab, "out").losses["profiles_cut"], check(lab.path("out"))), (1, 2));
}

#[test]
fn a_hung_file_system_under_one_job_holds_up_no_other() {
    let lab = lab!();
    require!(Path::new("/dev/fuse").exists(), "the kernel has no FUSE");
    let _node = lab.serve(SOCKET, &[], &[]);
    fs::create_dir(lab.path("mount")).unwrap();
    let hung = workload("hung", &["map_code", &lab.path("mount")]);
    let mut hung = Process::spawn(&lab.ktau_run(SOCKET, &["-o", "hung"], &hung));
    hung.await_stdout("holding a read");

    let mut other = Process::serving(&run_as(AS_NOBODY, &lab, &["-o", "other"], &server(&lab)));
    other.request(10);
    other.finish().success();
    report(&lab, "other").assert_work("round", 1, 10);
    hung.finish().success();
    assert_eq!(report(&lab, "hung").sum(|thread| thread.total.getppids()), 30);
}
