//! `ktau run --trace` and `--counter`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ktau_tests::{
    AS_DAEMON, AS_NOBODY, Lab, NOBODY, Node, Process, Signal, eventually, ktau, lab, shell,
    workload, wrapped,
};
use serde_json::Value;

use crate::counters::values;
use crate::serve::{SOCKET, report, run_as, server};
use crate::traces::{assert_same, json};

fn output(lab: &Lab, name: &str) -> PathBuf {
    lab.directory().join(name)
}

/// Replays the trace in `name` into `replayed`.
fn replay(lab: &Lab, name: &str) -> Value {
    let (from, to) = (lab.path(name), lab.path("replayed"));
    Process::run(&ktau(&["replay", &from, "-o", &to, "--overwrite"])).success();
    json(to.as_ref())
}

#[track_caller]
fn assert_replays_exactly(lab: &Lab, name: &str) {
    let (live, replayed) = (json(&output(lab, name)), replay(lab, name));
    assert_eq!(live["losses"]["trace_events_dropped"], 0);
    assert_same(&live["threads"], &replayed["threads"], "threads");
    assert_eq!(live["run"]["command"], replayed["run"]["command"]);
}

fn ledgers_sleep(node: &Node) -> bool {
    let tasks = fs::read_dir(format!("/proc/{}/task", node.daemon.pid())).unwrap().flatten();
    let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
    stats.filter(|stat| stat.contains("(ktaud-aggregate)")).all(|stat| stat.contains(") S "))
}

#[test]
fn each_user_gets_a_trace_of_their_own_threads_alone() {
    let lab = lab!();
    let (_node, server) = (lab.serve(SOCKET, &[], &[]), server(&lab));
    let mut other = Process::serving(&run_as(AS_DAEMON, &lab, &["-o", "b", "--trace"], &server));
    other.request(30);
    let varied = lab.public(&workload("traced", &["varied"]));
    Process::run(&run_as(AS_NOBODY, &lab, &["-o", "a", "--trace"], &varied)).success();
    other.request(12);
    other.finish().success();

    let [a, b] = ["a", "b"].map(|name| report(&lab, name));
    a.assert_work("worker", 300, 600);
    b.assert_work("round", 2, 42);
    assert_eq!([a.threads.len(), b.threads.len()], [3, 1]);
    assert_replays_exactly(&lab, "a");
    assert_replays_exactly(&lab, "b");
    let mut files = fs::read_dir(lab.path("a")).unwrap();
    assert!(files.all(|file| file.unwrap().metadata().unwrap().uid() == NOBODY));
}

#[test]
fn the_traces_of_a_jobs_ranks_replay_as_one() {
    let lab = lab!();
    let (_node, server) = (lab.serve(SOCKET, &[], &[]), server(&lab));
    for rank in ["0", "1"] {
        let mut run = run_as(AS_NOBODY, &lab, &["-o", "out", "--trace"], &server);
        let mut job = Process::serving(run.envs([("KTAU_RUN_ID", "job"), ("PMI_RANK", rank)]));
        job.request(5);
        job.finish().success();
    }
    assert_replays_exactly(&lab, "out");
    assert_eq!(report(&lab, "replayed").threads_with("round").len(), 2);
}

#[test]
fn a_trace_does_not_name_another_users_task() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let pinned = ["taskset", "-c", "0"];
    Process::run(shell("cp /bin/sh private-name").current_dir(lab.directory())).success();
    let mut rival = std::process::Command::new(lab.path("private-name"));
    rival.args(["-c", "echo ready; while :; do :; done"]);
    let _rival = Process::serving(&wrapped(&[&pinned, AS_DAEMON].concat(), &rival));
    let work = wrapped(&pinned, &lab.public(&workload("traced", &["hot"])));
    Process::run(&run_as(AS_NOBODY, &lab, &["-o", "out", "--trace"], &work)).success();
    replay(&lab, "out");
    let view = Process::run(&ktau(&["report", "--noise", &lab.path("replayed")])).success();
    assert!(view.stdout.contains("another user's task"), "{}", view.stdout);
    for file in fs::read_dir(lab.path("out")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("private-name"));
    }
}

#[test]
fn a_client_that_does_not_take_its_trace_loses_it_and_keeps_its_profile() {
    let lab = lab!();
    let (node, server) = (lab.serve(SOCKET, &[], &["--max-trace-memory", "4M"]), server(&lab));
    let start = |user, out| Process::serving(&run_as(user, &lab, &["-o", out, "--trace"], &server));
    let (mut stalled, mut other) = (start(AS_NOBODY, "stalled"), start(AS_DAEMON, "other"));
    stalled.signal(Signal::STOP);
    stalled.request(1_500_000);
    other.request(20);
    other.finish().success();
    assert_replays_exactly(&lab, "other");

    eventually("the ledgers have caught up", || ledgers_sleep(&node).then_some(()));
    stalled.signal(Signal::CONT);
    stalled.finish().success().assert_mentions(&["the trace ends early", "--max-trace-memory"]);
    let profile = report(&lab, "stalled");
    profile.assert_work("round", 1, 1_500_000);
    assert!(profile.losses["trace_events_dropped"] > 0);
    replay(&lab, "stalled");
    assert_eq!(report(&lab, "replayed").warnings_about("the trace ends early"), 1);
}

#[test]
fn a_trace_outlives_its_daemon() {
    let lab = lab!();
    let node = lab.serve(SOCKET, &[], &[]);
    let options = ["-o", "out", "--trace"];
    let mut job = Process::serving(&run_as(AS_NOBODY, &lab, &options, &server(&lab)));
    job.request(5);
    let print = ktau(&["replay", &lab.path("out"), "--print"]);
    eventually("it is traced", || Process::run(&print).stdout.contains("< round").then_some(()));
    node.daemon.signal(Signal::KILL);
    job.await_stderr("ktau: lost ktaud");
    job.finish().success().assert_mentions(&["holds the trace so far"]);
    assert_eq!(replay(&lab, "out")["losses"]["traces_cut"], 1);
    report(&lab, "replayed").assert_work("round", 1, 5);
}

#[test]
fn runs_share_the_counters_and_each_gets_those_that_it_asked_for() {
    let lab = lab!();
    let (_node, server) = (lab.serve(SOCKET, &[], &[]), server(&lab));
    let varied = lab.public(&workload("traced", &["varied"]));
    let count = |out, events| {
        let options = ["-o", out, "--counter", events, "--trace", "--slowest", "2"];
        Process::run(&run_as(AS_NOBODY, &lab, &options, &varied))
    };
    let assert_counted = |out, events: &[&str]| {
        let (profile, directory) = (report(&lab, out), output(&lab, out));
        let faults = profile.function("outer").total.group("EXCEPT").calls;
        assert!(faults >= 100);
        assert_eq!(values(&directory, "outer", "page-faults")[1], faults);
        let whole = json(&directory);
        let counters = whole["threads"][0]["total"]["counters"].as_object().unwrap();
        assert_eq!(Vec::from_iter(counters.keys()), events);
        for loss in ["counter_reads_failed", "client_records_damaged"] {
            assert_eq!(profile.losses[loss], 0);
        }
        assert_replays_exactly(&lab, out);
    };
    // It keeps the programs loaded throughout.
    let _plain = Process::serving(&run_as(AS_DAEMON, &lab, &["-o", "plain"], &server));
    count("alone", "page-faults").success();
    assert_counted("alone", &["page-faults"]);

    let options = ["-o", "other", "--counter", "task-clock,minor-faults,context-switches"];
    let other = Process::serving(&run_as(AS_DAEMON, &lab, &options, &server));
    count("beside", "context-switches,page-faults").success();
    assert_counted("beside", &["context-switches", "page-faults"]);
    let refused = count("later", "page-faults,major-faults");
    assert_eq!(refused.status, 125);
    refused.assert_mentions(&["no room for major-faults", "not started"]);

    other.finish().success();
    count("later", "page-faults,major-faults").success();
    assert_counted("later", &["major-faults", "page-faults"]);
}
