//! Real programs with all their functions patched, against plain runs and against other counts.

use std::collections::BTreeMap;
use std::process::Command;

use ktau_tests::{
    CHECKOUT, Lab, Nginx, Process, Redis, Report, built, fetch_page, ktau, lab, require_programs,
    workload,
};
use rustix::process::Signal;

use super::{calls, instrumenting, launch_unharmed};

/// Asserts that at least nine in ten of the functions that match can be instrumented.
#[track_caller]
fn assert_covered(pattern: &str, command: &Command) {
    let mut list = ktau(&["run", "--list", pattern, "--"]);
    let listing = Process::run(list.arg(command.get_program())).success().stdout;
    let patched = listing.lines().filter(|line| line.ends_with("\tinstrumented")).count();
    assert!(patched > 500 && 10 * patched >= 9 * listing.lines().count(), "{listing}");
}

/// Asserts equal calls for all of `witness`'s functions, of which there must be `fewest`. Those that
/// only `report` has are the ones that the witness cannot see.
#[track_caller]
fn assert_same_calls(report: &Report, mut witness: BTreeMap<&str, u64>, fewest: usize) {
    let own = calls(report);
    witness.remove("_start");
    assert!(witness.len() >= fewest, "{witness:?}");
    witness.retain(|name, calls| own.get(name) != Some(calls));
    let differences: Vec<_> = witness.iter().map(|(name, it)| (name, it, own.get(name))).collect();
    assert_eq!(differences, [], "the function, its calls by the witness, and by --instrument");
}

#[track_caller]
fn assert_as_probed(lab: &Lab, pattern: &str, command: &Command, fewest: usize) {
    let report = launch_unharmed(lab, &[pattern], command).report;
    let probed = lab.ktaud(&["--keep-hot", "--probe", pattern]).launch(command).finish().success();
    assert_eq!(probed.report.losses["stream_records_lost"], 0);
    assert_same_calls(&report, calls(&probed.report), fewest);
}

fn sqlite(rows: u32) -> Command {
    let mut sqlite = Command::new("sqlite3");
    sqlite.args(["-bail", ":memory:", &format!("CREATE TABLE size AS SELECT {rows} AS n")]);
    sqlite.arg(format!(".read '{CHECKOUT}/tests/workloads/queries.sql'"));
    sqlite
}

#[test]
fn sqlite_gives_the_same_answers_and_the_calls_that_probes_count() {
    let lab = lab!();
    require_programs!("sqlite3");
    assert_covered("libsqlite3:*", &sqlite(0));
    let run = launch_unharmed(&lab, &["libsqlite3:*"], &sqlite(2000));
    assert!(run.ktaud.stdout.ends_with("ok\n"));
    assert_eq!(run.report.own_losses(), [].into());
    assert_as_probed(&lab, "libsqlite3:*", &sqlite(20), 500);
}

#[test]
fn cpp_with_exceptions_has_the_calls_that_probes_and_compiler_hooks_count() {
    let lab = lab!();
    assert_as_probed(&lab, "*", &lab.public(&workload("parser", &[])), 8);
    let report = launch_unharmed(&lab, &["*"], &workload("parser_plain", &[])).report;
    let hooked = lab.launch(&workload("parser_hooked", &[])).report;
    // Hooks are also in what is always inlined, and name a library's function that has a copy here.
    let mut witness = calls(&hooked);
    witness.retain(|name, _| name.starts_with("calc::") || name.starts_with("std::unique_ptr"));
    assert_eq!(witness.remove("calc::Digit::~Digit (deleting)"), Some(202));
    witness.retain(|name, _| !name.ends_with("(deleting)"));
    assert_same_calls(&report, witness, 20);
    launch_unharmed(&lab, &["*", "libstdc++:*", "libgcc_s:*"], &workload("parser", &[]));
}

#[test]
fn rust_has_the_calls_that_probes_count() {
    let lab = lab!();
    assert_as_probed(&lab, "*", &lab.public(&Command::new(built("examples/panics"))), 50);
}

#[test]
fn redis_under_load_holds_the_same_data_and_counts_the_same_commands() {
    let lab = lab!();
    require_programs!("redis-check-rdb", "redis-benchmark", "redis-cli");
    // The script's error is a `longjmp`.
    let load = |redis: &Redis| {
        redis.client(
            "redis-benchmark",
            &["-n", "300", "-c", "10", "-t", "set,get,incr,lpush", "-q"],
        );
        let script = "local ok = pcall(error, 'x') return redis.call('incrby', 'n', ok and 1 or 2)";
        [&["eval", script, "0"][..], &["save"], &["debug", "digest"]]
            .map(|it| redis.client("redis-cli", it))
    };
    let options = ["--enable-debug-command", "yes"];
    let plain = load(&Redis::with_options(&lab, &options));
    std::fs::remove_file(lab.path("dump.rdb")).unwrap();
    let launch = |command: &Command| {
        assert_covered("*", command);
        instrumenting(&lab, &["*"]).output(lab.path("redis")).launch(command).process
    };
    let redis = Redis::launched_by(&lab, &options, launch);
    assert_eq!(load(&redis), plain);
    let statistics = redis.client("redis-cli", &["info", "commandstats"]);
    redis.client("redis-cli", &["shutdown", "nosave"]);
    redis.server.finish().success();

    let report = Report::read(lab.path("redis").as_ref());
    for command in ["set", "get", "incr", "lpush", "eval"] {
        let calls = report.function(&format!("{command}Command")).calls;
        assert!(
            statistics.contains(&format!("cmdstat_{command}:calls={calls},")),
            "{command} {calls}"
        );
    }
    assert_eq!(report.losses["stops_without_start"], 0);
}

#[test]
fn nginx_under_load_serves_the_same_pages_and_counts_each_request() {
    const REQUESTS: u64 = 300;
    let lab = lab!();
    require_programs!("nginx");
    let (command, port) = Nginx::command(&lab, "");
    assert_covered("*", &command);
    let session = instrumenting(&lab, &["*"]).launch(&command);
    Nginx::await_port(&port);
    std::thread::scope(|scope| {
        let client =
            || (0..REQUESTS).for_each(|_| assert_eq!(fetch_page(&port, "/page"), Nginx::PAGE));
        (0..4).for_each(|_| drop(scope.spawn(client)));
    });
    session.process.signal(Signal::TERM);
    let report = session.finish().success().report;

    let logged = std::fs::read_to_string(lab.path("access.log")).unwrap().lines().count() as u64;
    assert_eq!([logged, calls(&report)["ngx_http_process_request"]], [4 * REQUESTS; 2]);
    assert_eq!(report.losses["stops_without_start"], 0);
}
