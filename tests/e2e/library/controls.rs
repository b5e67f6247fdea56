//! Settings, controls and bad input.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, Report, Signal, lab, workload};

use super::{by_itself, function_names};

fn controls(mode: &str, settings: &[(&str, &str)]) -> Command {
    let mut command = workload("controls", &[mode]);
    command.envs(settings.iter().copied());
    command
}

#[track_caller]
fn assert_clean(report: &Report) {
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn an_excluded_region_leaves_its_cost_with_its_caller() {
    let lab = lab!();
    let file = lab.path("select.tau");
    fs::write(&file, "# no middle\r\nBEGIN_EXCLUDE_LIST\r\n\"#dd?e\"\r\nEND_EXCLUDE_LIST").unwrap();
    for setting in
        [("KTAU_EXCLUDE", "x,mid*"), ("KTAU_INCLUDE", "o*, leaf"), ("TAU_SELECT_FILE", &file)]
    {
        let report = lab.launch(&controls("nested", &[setting])).report;
        assert_eq!(function_names(report.thread_with("outer")), ["leaf", "outer"]);
        report.assert_work("outer", 1, 30);
        report.assert_work("leaf", 4, 3);
        assert_clean(&report);
    }
}

#[test]
fn a_throttled_region_is_marked_and_loses_no_cost() {
    let settings = [
        ("KTAU_THROTTLE", "on"),
        ("TAU_THROTTLE_NUMCALLS", "100"),
        ("KTAU_THROTTLE_PERCALL", "1000000"),
    ];
    let report = lab!().launch(&controls("hot", &settings)).report;
    report.assert_work("leaf", 100, 100);
    report.assert_work("outer", 1, 900);
    assert_eq!(report.function("leaf").more["throttled"], true);
    assert_eq!(report.function("outer").more["throttled"], false);
}

#[test]
fn sites_can_be_kept_apart_everywhere() {
    let (_, report) =
        by_itself(&Lab::default(), &mut controls("nested", &[("KTAU_SEPARATE", "1")]));
    assert_eq!(function_names(report.thread_with("outer")), ["leaf", "leaf", "middle", "outer"]);
}

#[test]
fn calls_are_printed_live_up_to_a_limit() {
    let printed = Process::run(&controls("nested", &[("KTAU_PRINT", "2")])).success().stderr;
    let shape = |line: &str| {
        let indented = line.strip_prefix("ktau[0] ").expect("each line names its thread");
        let end =
            indented.find(['<', '>']).and_then(|arrow| Some(arrow + indented[arrow..].find("  ")?));
        indented[..end.unwrap_or(indented.len())].to_owned()
    };
    let round = ["  > middle", "    > leaf", "    < leaf", "  < middle"];
    let expected =
        [&["> outer"], &round[..], &round, &["  > leaf", "  < leaf", "< outer"]].concat();
    assert_eq!(printed.lines().map(shape).collect::<Vec<_>>(), expected);
}

#[test]
fn a_mistyped_setting_gets_one_warning() {
    let settings =
        [("KTAU_EXLUDE", "leaf"), ("KTAU_THROTTLE", "maybe"), ("KTAU_SELECT_FILE", "/no/file")];
    let report = lab!().launch_unharmed(&controls("remote", &settings)).success().report;
    for words in ["Is KTAU_EXCLUDE meant?", "KTAU_THROTTLE=maybe", "/no/file"] {
        assert_eq!(report.warnings_about(words), 1, "{:?}", report.warnings);
    }
}

#[test]
fn other_threads_obey_resets_and_the_switch() {
    let lab = lab!();
    let report = lab.launch(&controls("remote", &[])).report;
    report.assert_work("leaf", 6, 6);
    report.assert_work("follower", 1, 3);
    assert_clean(&report);
    assert_eq!(by_itself(&lab, &mut controls("remote", &[])).1.function("leaf").calls, 6);
}

#[test]
fn recording_can_begin_switched_off() {
    let (_, report) =
        by_itself(&Lab::default(), &mut controls("nested", &[("KTAU_RECORD", "off")]));
    assert_eq!(function_names(&report.threads[0]), [""; 0]);
}

#[test]
fn a_pause_is_part_of_no_cost_and_is_shown() {
    let report = lab!().launch(&controls("straddle", &[])).report;
    let thread = report.thread_with("before");
    assert_eq!(function_names(thread), ["before", "leaf"]);
    thread.function("before").total.assert_syscalls(&[("getppid", 1)]);
    assert_eq!(thread.total.getppids(), 2);
    let paused_ns = thread.more["metadata"]["Paused or reset ns"].as_str().unwrap();
    assert!(paused_ns.parse::<u64>().unwrap() >= 50_000_000);
    assert_clean(&report);
}

#[test]
fn bad_input_gets_one_warning_each() {
    let report = lab!().launch_unharmed(&controls("bad", &[])).success().report;
    report.assert_work("leaf", 3, 3);
    assert_eq!(report.function("caf\\xe9").calls, 3);
    let kinds = [
        "travelling",
        "(label)",
        "(event)",
        "infinite",
        "(metadata)",
        "(null)",
        "\"\" has",
        "UTF-8",
    ];
    assert_eq!(kinds.map(|words| report.warnings_about(words)), [1; 8], "{:?}", report.warnings);
    assert_eq!(report.warnings.len(), 8);
}

#[test]
fn measuring_leaves_out_ktau_and_notices_a_dead_daemon() {
    let lab = lab!();
    let mut session = lab.ktaud(&[]).launch(&controls("measure", &[]));
    assert!(session.process.await_stdout("system calls:").ends_with('0'));
    session.process.signal(Signal::KILL);
    // The kernel takes a moment to detach the programs.
    ktau_tests::eventually("the kernel is no longer measured", || {
        session.process.send("1");
        session.process.await_stdout("system calls:").ends_with("-1").then_some(())
    });
}
