//! Snapshots, and what is left when ktaud is killed or the disk is full.

use std::fs::{self, File};
use std::io;
use std::process::Command;

use ktau_tests::{Process, Report, Signal, eventually, lab, require_programs, workload};

fn has_rounds(calls: u64) -> impl Fn(&Report) -> bool {
    move |report| report.threads_with("round").iter().any(|t| t.function("round").calls == calls)
}

#[test]
fn sigusr1_writes_a_snapshot_and_the_run_goes_on() {
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&workload("rounds", &["inside_region"]));
    session.process.await_stdout("ready");
    session.process.request(10);
    let snapshot = session.snapshot(has_rounds(1));
    snapshot.assert_work("round", 1, 10);
    assert!(snapshot.function("outer").open);
    session.process.request(20);
    let report = session.finish().success().report;
    report.assert_work("round", 2, 30);
    assert!(!report.function("outer").open);
}

#[test]
fn snapshots_come_at_each_interval() {
    let lab = lab!();
    let mut session = lab.ktaud(&["--interval", "200ms"]).launch(&workload("rounds", &["serve"]));
    session.process.await_stdout("ready");
    for round in 1..=3 {
        session.process.request(10);
        session.await_snapshot(has_rounds(round)).assert_work("round", round, 10 * round);
    }
    session.finish().success();
}

/// The ids of the eBPF programs that a process holds.
fn programs_of(pid: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let details = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let id = |details: String| {
        details.lines().find_map(|l| Some(l.strip_prefix("prog_id:")?.trim().into()))
    };
    details.filter_map(id).collect()
}

#[test]
fn when_ktaud_is_killed_the_program_goes_on_and_nothing_stays_loaded() {
    let lab = lab!();
    require_programs!("bpftool");
    let mut target = Process::serving(&workload("rounds", &["serve"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(10);
    session.snapshot(has_rounds(1));
    let programs = programs_of(session.process.pid());
    assert!(!programs.is_empty());
    session.process.signal(Signal::KILL);
    assert_eq!(session.process.finish().status, 128 + 9);

    target.request(20);
    Report::read(&session.output).assert_work("round", 1, 10);
    for id in programs {
        let loaded =
            || Process::run(Command::new("bpftool").args(["prog", "show", "id", &id])).status == 0;
        eventually("the kernel has unloaded the program", || (!loaded()).then_some(()));
    }
    // The program still holds the dead daemon's memory, and a new daemon can have it all the same.
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    target.request(40);
    session.detach().report.assert_work("round", 1, 40);
    target.finish().success();
}

#[test]
fn a_launched_command_outlives_ktaud_and_can_still_start_threads() {
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&workload("rounds", &["old_and_new"]));
    session.process.await_stdout("ready");
    session.process.signal(Signal::KILL);
    eventually("ktaud is dead", || session.process.status());
    session.process.send("go");
    session.process.await_stdout("finished");
}

#[test]
fn a_stopped_ktaud_does_not_stop_the_program() {
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&workload("rounds", &["old_and_new"]));
    session.process.await_stdout("ready");
    session.process.signal(Signal::STOP);
    session.process.send("go");
    session.process.await_stdout("finished");
    session.process.signal(Signal::CONT);
    let report = session.finish().success().report;
    assert_eq!(report.sum(|thread| thread.total.getppids()), 4 * 30);
}

#[test]
fn a_full_disk_is_an_error_that_spares_the_last_snapshot() {
    let lab = lab!();
    let (_keeper, disk) = lab.small_disk();

    let mut session =
        lab.ktaud(&[]).output(disk.join("out")).launch(&workload("rounds", &["serve"]));
    session.process.await_stdout("ready");
    session.process.request(10);
    session.snapshot(has_rounds(1));
    let filled = io::copy(&mut io::repeat(0), &mut File::create(disk.join("filler")).unwrap());
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    session.process.signal(Signal::USR1);
    session.process.request(20);

    let run = session.finish();
    assert_ne!(run.ktaud.status, 0);
    run.ktaud.assert_mentions(&["no space left", &run.output.display().to_string()]);
    run.report.assert_work("round", 1, 10);
}

#[test]
fn a_program_can_ask_for_a_snapshot() {
    let lab = lab!();
    let mut session = lab.ktaud(&["--interval", "1000s"]).launch(&workload("dumping", &[]));
    let snapshot = session.await_snapshot(|report| !report.threads_with("open").is_empty());
    assert!(snapshot.function("open").open);
    assert_eq!(snapshot.function("open").total.getppids(), 7);
    session.process.send("go");
    let run = session.finish().success();
    assert_eq!(run.report.function("open").total.routine("SYSCALL", "getpid").calls, 0);
}
