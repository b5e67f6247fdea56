//! `--trigger`

use std::process::Command;

use ktau_tests::{CHECKOUT, Process, Run, eventually, in_guest, ktau, lab};
use serde_json::Value;

use super::server::{await_capture, files, launch};

fn text(run: &Run) -> String {
    Process::run(ktau(&["report", "--triggers"]).arg(&run.output)).success().stdout
}

fn perfetto(run: &Run) -> Value {
    let file = run.output.join("captures.pftrace");
    Process::run(ktau(&["report", "-o"]).args([&file, &run.output])).success();
    let reader = format!("{CHECKOUT}/profiler-cli/tests/read_perfetto.py");
    serde_json::from_str(
        &Process::run(Command::new("python3").arg(reader).arg(file)).success().stdout,
    )
    .unwrap()
}

#[test]
fn a_slow_call_is_captured_with_what_came_before_and_after() {
    let lab = lab!();
    for mode in [&["--light"][..], &[]] {
        let mut session =
            launch(&lab, "incident_marked", &[mode, &["--trigger", "handle>250ms"]].concat());
        [4, 0, 3].into_iter().for_each(|requests| session.process.request(requests));
        let run = session.finish().success();
        assert_eq!(files(&run.output, "capture").len(), 1);
        let text = text(&run);
        for words in
            ["handle>250ms", "table_lock", "released by writer", "in flush_log", "clock_nanosleep"]
        {
            assert!(text.contains(words), "{text}");
        }
        // A guest has no Python.
        if in_guest() {
            continue;
        }
        let (trace, [main, writer]) = (perfetto(&run), [0, 1].map(|it| run.report.threads[it].tid));
        let count = |tid: u32, path: &str| {
            trace["slices"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it[0] == tid && it[1] == path)
                .count()
        };
        assert_eq!([count(main, "handle"), count(writer, "flush_log")], [8, 1]);
        let calls = trace["slices"].as_array().unwrap().iter();
        let calls = calls.filter(|it| it[1].as_str().unwrap().ends_with("getppid")).count();
        assert_eq!(calls, if mode.is_empty() { 80 } else { 0 });
        let is_release = |it: &&Value| {
            it[0] == writer && it[2] == main && it[3].as_str().unwrap().contains("table_lock")
        };
        assert_eq!(trace["flows"].as_array().unwrap().iter().filter(is_release).count(), 1);
    }
}

#[test]
fn a_routine_fires_and_so_does_a_wait_in_a_function_without_marks() {
    let lab = lab!();
    for options in [
        &["--trigger", "futex>250ms"][..],
        &["--trigger", "futex>250ms", "--light"],
        &["--trigger", "handle>250ms"],
        &["--trigger", "handle>250ms", "--probe", "handle"],
        &["--trigger", "handle>250ms", "--instrument", "handle", "--light"],
    ] {
        let mut session = launch(&lab, "incident", options);
        session.process.request(0);
        let run = session.finish().success();
        let text = text(&run);
        assert!(
            text.contains(options[1]) && text.contains("released by writer"),
            "{options:?}: {text}"
        );
        assert_eq!(run.report.warnings_about("never fired"), 0);
    }
}

#[test]
fn only_the_latest_captures_are_kept_and_the_others_are_counted() {
    let lab = lab!();
    let mut session =
        launch(&lab, "incident_marked", &["--trigger", "handle>250ms", "--max-captures", "1"]);
    session.process.request(0);
    await_capture(&session.output);
    let first = files(&session.output, "capture");
    session.process.request(0);
    eventually("the first has gone", || (!first[0].exists()).then_some(()));
    let run = session.finish().success();
    assert_eq!(
        (files(&run.output, "capture").len(), run.report.losses["captures_dropped"]),
        (1, 1)
    );
}

#[test]
fn a_trigger_that_cannot_fire_is_pointed_out() {
    let lab = lab!();
    lab.ktaud(&["--trigger", "handle"]).assert_refuses(&["'handle>50ms'"]);
    let mut session =
        launch(&lab, "incident_marked", &["--trigger", "hanlde>1ms", "--trigger", "handle>1h"]);
    session.process.request(1);
    let run = session.finish().success();
    assert_eq!(
        [run.report.warnings_about("hanlde>1ms"), run.report.warnings_about("never fired")],
        [1, 1]
    );
    Process::run(ktau(&["report", "--triggers"]).arg(&run.output))
        .assert_mentions(&["no trigger has fired"]);
}
