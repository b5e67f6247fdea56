//! Waits with marks, probes and neither; their limits; and what other users may learn from them.

use std::fs::File;

use ktau_tests::{AS_NOBODY, Process, eventually, lab, workload};

use super::reading::{assert_has, list, main_wait, text};
use crate::serve;

#[test]
fn marks_and_probes_name_the_function_and_a_slow_call_has_its_waits() {
    let lab = lab!();
    let probes = ["--probe", "handle", "--probe", "take_lock", "--probe", "fetch"];
    for (program, options) in [("waits_marked", &[][..]), ("waits", &probes)] {
        let ktaud = lab.ktaud(&[options, &["--slowest", "1"]].concat());
        let run = ktaud.launch(&workload(program, &["chain"])).finish().success();
        let handler = run.report.thread_named("handler");
        let lock = [
            ("/function", "take_lock"),
            ("/object", "queue_lock"),
            ("/woken_by/function", "fetch"),
        ];
        assert_has(main_wait(handler), &lock);
        let json = crate::traces::json(&run.output);
        let functions = json["threads"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["functions"].as_array().unwrap());
        let handle = functions.into_iter().find(|function| function["name"] == "handle").unwrap();
        assert_has(&handle["slowest"][0]["waits"][0], &lock);
        let tail = text(&run, &["--tail", "handle"]);
        assert!(tail.contains("take_lock waited") && tail.contains("by dawdler"), "{tail}");
    }
}

#[test]
fn without_stacks_or_system_calls_a_wait_still_has_its_object_and_waker() {
    let lab = lab!();
    for options in [&["--no-stacks"][..], &["--groups", "SCHED"]] {
        let run = lab.ktaud(options).launch(&workload("waits", &["chain"])).finish().success();
        let handler = run.report.thread_named("handler");
        let fields =
            [("/object", "queue_lock"), ("/woken_by/name", "fetcher"), ("/chain/0/kind", "pipe")];
        assert_has(main_wait(handler), &fields);
        assert_eq!(handler.more["errors"].is_null(), options[0] == "--groups");
    }
    let run =
        lab.ktaud(&["--no-waits"]).launch(&workload("family", &["nested"])).finish().success();
    assert!(["waits", "errors", "io"].iter().all(|it| run.report.threads[0].more[*it].is_null()));
    let refusal = Process::run(ktau_tests::ktau(&["report"]).arg(&run.output).arg("--waits"));
    refusal.assert_mentions(&["no waits", "--no-waits"]);
}

#[test]
fn the_longest_waits_and_calls_have_their_stacks_and_times_of_day_and_idle_ones_are_a_flag_away() {
    let now_ns = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let (lab, before_ns) = (lab!(), now_ns());
    let run = lab.launch(&workload("waits", &["chain"]));
    for field in ["longest_waits", "longest_syscalls"] {
        let longest = &list(run.report.thread_named("handler"), field)[0];
        assert_has(longest, &[("/in", "futex"), ("/stack/0", "take_lock"), ("/stack/1", "handle")]);
        assert!((before_ns..now_ns()).contains(&longest["started_unix_ns"].as_u64().unwrap()));
    }
    let idle = "on the condition work_ready";
    assert!(!text(&run, &["--waits"]).contains(idle));
    assert!(text(&run, &["--waits", "--idle"]).contains(idle));
    let of_handle = text(&run, &["--waits", "handle"]);
    assert!(of_handle.contains("take_lock waited") && !of_handle.contains(idle), "{of_handle}");
}

#[test]
fn full_tables_fold_and_count_and_the_sums_hold() {
    const ROUNDS: u64 = 6000;
    let lab = lab!();
    let pipes = workload("waits", &["many_pipes", &ROUNDS.to_string()]);
    let report = lab.ktaud(&["--io"]).launch(&pipes).finish().success().report;
    let (waits, io) = (list(&report.threads[0], "waits"), list(&report.threads[0], "io"));
    assert!(waits.len() < 300 && io.len() < 4200, "{} and {}", waits.len(), io.len());
    assert!(report.losses["waits_folded"] > 0 && report.losses["io_folded"] > 0);
    assert_eq!(report.losses["wait_events_lost"], 0);
    assert!(waits.iter().any(|wait| wait["object"] == "[other]" && wait["in"] == "ppoll"));
    let written = io.iter().filter(|row| row["routine"] == "write");
    assert_eq!(written.map(|row| row["bytes"].as_u64().unwrap()).sum::<u64>(), ROUNDS);
}

#[test]
fn the_service_does_not_name_another_users_waker() {
    let lab = lab!();
    let (path, program) = (lab.path("lock"), lab.public(&workload("waits", &[])));
    for (options, is_named) in [(&[][..], false), (&["--name-others"], true)] {
        let _node = lab.serve(serve::SOCKET, &[], options);
        let holder = File::create(&path).unwrap();
        holder.lock().unwrap();
        let mut waiter = ktau_tests::wrapped(&[], &program);
        let out = format!("named-{is_named}");
        let run =
            serve::run_as(AS_NOBODY, &lab, &["-o", &out], waiter.args(["locked_file", &path]));
        let run = Process::serving(&run);
        let call = format!("/proc/{}/wchan", run.children()[0]);
        let waits = || std::fs::read_to_string(&call).unwrap().contains("lock").then_some(());
        eventually("it waits for the lock", waits);
        holder.unlock().unwrap();
        run.finish().success();
        let report = serve::report(&lab, &out);
        let waits = list(&report.threads[0], "waits");
        let waker = &waits.iter().find(|wait| wait["in"] == "flock").unwrap()["woken_by"];
        let pid = if is_named { std::process::id() } else { 0 };
        assert_eq!(
            (&waker["pid"], waker["name"] != "", waker["tid"] != 0),
            (&pid.into(), is_named, is_named)
        );
    }
}

#[test]
fn a_long_system_call_that_never_sleeps_is_not_idle() {
    let mut copy = std::process::Command::new("dd");
    let run = lab!().launch(copy.args(["if=/dev/urandom", "of=/dev/null", "bs=16M", "count=1"]));
    let calls = list(&run.report.threads[0], "longest_syscalls");
    let read = calls.iter().find(|call| call["in"] == "read").unwrap();
    assert_eq!(read["idle"], false, "{read}");
    let report = text(&run, &["--waits"]);
    let (_, longest) = report.split_once("Longest system calls").expect(&report);
    assert!(longest.contains(" read "), "{report}");
}
