//! The units of `dist`, under a real systemd. They run in disposable guests only.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ktau_tests::{
    AS_NOBODY, Process, Report, eventually, fetch_page, in_guest, lab, workload, wrapped,
};

const HISTORY: &str = "/var/lib/ktau";

fn systemctl(arguments: &[&str]) -> String {
    assert!(in_guest(), "only `cargo xtask test --all` may run this test");
    Process::run(Command::new("systemctl").args(arguments)).success().stdout
}

/// Looks seldom, since an emulated ktaud has all it can do with an idle machine.
fn await_interval(end_it: impl FnOnce()) {
    let count = || {
        let files = std::fs::read_dir(HISTORY).unwrap().flatten();
        files.filter(|file| file.path().extension() == Some("interval".as_ref())).count()
    };
    let before = count();
    end_it();
    eventually("an interval ends", || {
        std::thread::sleep(Duration::from_secs(1));
        (count() > before).then_some(())
    });
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn the_service_profiles_an_ordinary_users_command() {
    let lab = lab!();
    systemctl(&["start", "ktaud"]);
    eventually("it listens", || std::fs::read_dir("/run/ktau").ok()?.next()?.ok());
    let program = lab.public(&workload("family", &["nested"]));
    let mut run = wrapped(AS_NOBODY, &wrapped(&["ktau", "run", "-o", "out", "--"], &program));
    Process::run(run.current_dir(lab.directory())).success();
    let report = Report::read(&lab.directory().join("out"));
    report.assert_work("inner", 3, 60);
    assert_eq!(report.threads[0].more["cgroup"], "/system.slice/tests.service");
    systemctl(&["stop", "ktaud"]);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn the_history_of_the_machine_reaches_the_exporter_and_outlives_a_restart() {
    let _lab = lab!();
    let mut server = Process::serving(&workload("incident", &["serve"]));
    systemctl(&["start", "ktau-export"]);
    eventually("the exporter listens", || TcpStream::connect("127.0.0.1:9464").ok());
    let series = r#"ktau_blocked_seconds_total{cgroup="/system.slice/tests.service",idle="false",kind="lock",program="incident"}"#;
    await_interval(|| ());
    server.request(0);
    // So slow a ktaud would rest long before it ended another by itself.
    await_interval(|| drop(systemctl(&["kill", "--signal=USR1", "ktaud-history"])));
    eventually("the wait is exported", || {
        fetch_page("9464", "/metrics").contains(series).then_some(())
    });
    assert_ne!(Process::run(&wrapped(AS_NOBODY, &Report::command(Path::new(HISTORY)))).status, 0);

    systemctl(&["restart", "ktaud-history"]);
    await_interval(|| ());
    let report = Report::read(Path::new(HISTORY));
    assert_eq!(report.warnings_about("gap"), 1);
    // Each of the two runs has a row for a thread.
    let rows = |tid| report.threads.iter().filter(move |thread| thread.tid == tid);
    assert_eq!(Vec::from_iter(rows(1).map(|it| &it.more["cgroup"])), ["/init.scope"; 2]);
    let mut waits = rows(server.pid()).flat_map(|it| it.more["waits"].as_array().unwrap());
    assert!(waits.any(|it| it["object"] == "table_lock" && it["function"] == "handle"));
    assert_eq!(
        systemctl(&["show", "--value", "-p", "NRestarts", "ktaud-history", "ktau-export"])
            .split_whitespace()
            .collect::<String>(),
        "00"
    );
    systemctl(&["stop", "ktau-export", "ktaud-history"]);
}
