//! At and past the stated limits.

use std::fs;

use ktau_tests::{Lab, Process, Report, Signal, lab, workload};

/// How many finished threads have rows of their own.
const THREADS_KEPT_APART: usize = 16_384;

fn at_scale(lab: &Lab, name: &str, mode: &str, size: u64) -> Report {
    let command = workload(name, &[mode, &size.to_string()]);
    lab.ktaud(&["--no-stacks"]).launch(&command).finish().success().report
}

fn calls_of_work(report: &Report) -> u64 {
    report.sum(|thread| thread.find("work").map_or(0, |work| work.calls))
}

#[test]
fn ten_thousand_live_threads() {
    let report = at_scale(&lab!(), "scale", "live_threads", 10_000);
    let workers = report.threads_with("work");
    assert_eq!(workers.len(), 10_000, "{:?}", report.actual_losses());
    workers.iter().for_each(|thread| thread.assert_work("work", 1, 1));
}

/// Everything is in the sums, the rows are bounded, and no thread has the counts of an earlier one.
fn assert_overflow(lab: &Lab, report: &Report, count: u64) {
    assert_eq!(report.sum(|thread| thread.total.getppids()), count, "{:?}", report.actual_losses());
    let (folded, apart): (Vec<_>, Vec<_>) =
        report.threads.iter().partition(|thread| thread.more["role"] == "overflow");
    assert!(!folded.is_empty() && report.threads.len() <= THREADS_KEPT_APART + 2);
    assert!(apart.iter().all(|thread| thread.total.getppids() <= 1));
    let past_the_limit = count + 1 - apart.len() as u64;
    assert!(report.losses.values().any(|&lost| lost == past_the_limit), "{:?}", report.losses);
    assert!(fs::read_dir(lab.path("out-0")).unwrap().count() <= THREADS_KEPT_APART + 10);
}

#[test]
fn a_hundred_thousand_passing_threads() {
    let lab = lab!();
    let report = at_scale(&lab, "scale", "passing_threads", 100_000);
    assert_eq!(calls_of_work(&report), 100_000, "{:?}", report.actual_losses());
    assert_overflow(&lab, &report, 100_000);
}

#[test]
fn a_hundred_thousand_passing_processes() {
    let lab = lab!();
    let report = at_scale(&lab, "scale", "passing_processes", 100_000);
    assert_eq!(calls_of_work(&report), 500, "{:?}", report.actual_losses());
    assert_overflow(&lab, &report, 100_000);
}

#[test]
fn births_that_outrun_the_reserve_of_slots_are_counted() {
    let (lab, births) = (lab!(), 2_000);
    let command = workload("unlinked", &["many_processes"]);
    let mut session = lab.ktaud(&["--no-stacks"]).launch(&command);
    session.process.await_stdout("ready");
    session.process.signal(Signal::STOP);
    session.process.request(births);
    session.process.signal(Signal::CONT);
    let report = session.finish().success().report;
    let missing = births - report.sum(|thread| thread.total.getppids());
    assert!((1..births).contains(&missing), "{missing}");
    assert!(report.losses["kernel_events_lost"] >= missing, "{:?}", report.actual_losses());
}

#[test]
fn a_depth_of_a_hundred_thousand() {
    let report = at_scale(&lab!(), "scale", "deep", 100_000);
    report.assert_work("even", 50_000, 50_000);
    report.assert_work("odd", 50_000, 50_000);
    assert_eq!(
        ["even", "odd"].map(|name| report.function(name).total.getppids()),
        [100_000, 99_999]
    );
}

#[test]
fn a_million_call_paths() {
    let report = at_scale(&lab!(), "scale", "wide", 1_000);
    let thread = report.thread_with("caller 0");
    for number in 0..1_000 {
        thread.assert_work(&format!("callee {number}"), 1_000, 1);
        assert_eq!(thread.function(&format!("caller {number}")).total.getppids(), 1);
    }
}

#[test]
fn a_name_past_the_limit_is_cut_and_counted() {
    let report = at_scale(&lab!(), "scale", "overlong_name", 0);
    let thread = report.thread_with("later");
    thread.assert_work("later", 1, 30);
    let long = thread.functions.iter().find(|function| function.name.starts_with("xxx")).unwrap();
    assert!((4_000..4_200).contains(&long.name.len()), "{} bytes", long.name.len());
    assert_eq!((long.calls, long.open, long.total.getppids()), (1, false, 1));
    assert_eq!(report.losses["names_cut"], 1);
}

/// The memory of a process that is not a program's code, in KiB.
fn data_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let lines =
        status.lines().filter(|line| line.starts_with("RssAnon") || line.starts_with("RssShmem"));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn memory_does_not_grow_with_calls_or_snapshots() {
    let lab = lab!();
    let mut target = Process::serving(&workload("scale", &["steady"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    let (pids, mut total) = ([target.pid(), session.process.pid()], 0);
    let [early, late] = [3, 20].map(|rounds| {
        for _ in 0..rounds {
            target.request(20_000);
            total += 20_000;
            session.snapshot(|report| report.sum(|thread| thread.total.getppids()) == total);
        }
        pids.map(data_kib)
    });
    // Even 4 bytes for each call would be more than this.
    assert!(
        early.iter().zip(late).all(|(early, late)| late < early + 1024),
        "{early:?} {late:?} KiB"
    );
    session.detach().report.assert_work("inner", total, total);
}
