//! A history's size, and what is left of it after a kill, a full disk or a damaged file.

use std::fs::{self, File};
use std::io;

use ktau_tests::{Process, Report, Signal, lab, workload};

use super::server::{ON_REQUEST, each_interval, end_interval, files, getppids, launch, window};

#[test]
fn a_restart_after_a_kill_goes_on_in_the_same_directory() {
    let lab = lab!();
    let mut server = Process::serving(&workload("incident", &["serve"]));
    let (pid, dir) = (server.pid(), lab.directory().join("history"));
    let mut first = lab.ktaud(&ON_REQUEST).output(&dir).attach(&[pid]);
    server.request(1);
    end_interval(&mut first);
    lab.ktaud(&ON_REQUEST).output(&dir).assert_refuses(&["another ktaud"]);
    server.request(20);
    first.process.signal(Signal::KILL);
    first.process.finish();

    lab.ktaud(&["--history", "1h", "--light"])
        .output(&dir)
        .assert_refuses(&["other groups", "--overwrite"]);
    lab.ktaud(&[]).output(&dir).assert_refuses(&["another run"]);
    let second = lab.ktaud(&ON_REQUEST).output(&dir).attach(&[pid]);
    server.request(300);
    let report = second.detach().report;
    assert_eq!((getppids(&report), report.warnings_about("gap")), (3010, 1));

    let anew = lab.ktaud(&["--history", "1h", "--overwrite"]).output(&dir).attach(&[pid]);
    assert_eq!(getppids(&anew.detach().report), 0);
}

#[test]
fn old_intervals_are_joined_to_stay_within_the_time_and_the_size() {
    let lab = lab!();
    for (options, most_files) in
        [(&["--history", "1ns"][..], 2), (&["--history", "1h", "--history-size", "64K"], 15)]
    {
        let mut session = launch(&lab, "incident", &[options, &["--interval", "1000s"]].concat());
        for _ in 0..40 {
            session.process.request(1);
            end_interval(&mut session);
            let files = files(&session.output, "interval");
            let bytes = files.iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
            assert!(files.len() <= most_files && bytes <= 64 << 10, "{files:?}");
        }
        let parts = each_interval(&session.output);
        assert_eq!(
            (parts.iter().map(getppids).sum::<u64>(), getppids(parts.last().unwrap())),
            (400, 10)
        );
        let report = session.finish().success().report;
        assert_eq!(
            (report.threads[0].stacks().getppids_in("handle"), report.threads.len()),
            (400, 2)
        );
    }
}

#[test]
fn an_interval_that_meets_a_full_disk_is_written_with_the_next() {
    let lab = lab!();
    let (_keeper, disk) = lab.small_disk();
    let mut session =
        lab.ktaud(&ON_REQUEST).output(disk.join("out")).launch(&workload("incident", &["serve"]));
    session.process.await_stdout("ready");
    session.process.request(1);
    end_interval(&mut session);

    io::copy(&mut io::repeat(0), &mut File::create(disk.join("filler")).unwrap()).unwrap_err();
    session.process.request(20);
    session.process.signal(Signal::USR1);
    session.process.await_stderr("ktaud: cannot write");
    assert_eq!(getppids(&Report::read(&session.output)), 10);
    fs::remove_file(disk.join("filler")).unwrap();
    session.process.request(300);
    let run = session.finish().success();
    assert_eq!(Vec::from_iter(each_interval(&run.output).iter().map(getppids)), [10, 3200]);
}

#[test]
fn a_damaged_interval_is_counted_and_spares_the_others() {
    let lab = lab!();
    let mut session = launch(&lab, "incident", &ON_REQUEST);
    for requests in [1, 20, 300] {
        session.process.request(requests);
        end_interval(&mut session);
    }
    let run = session.finish().success();
    let path = &files(&run.output, "interval")[1];
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() - 3]).unwrap();
    let report = window(&run.output, &[]);
    assert_eq!((getppids(&report), report.losses["intervals_damaged"]), (3010, 1));
    assert_eq!(report.warnings_about("cut short or corrupt"), 1);
}
