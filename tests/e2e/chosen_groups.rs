//! `--groups`, and runs with no program on the system-call tracepoints.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ktau_tests::{AS_NOBODY, GROUPS, Process, Report, lab, workload, wrapped};

use crate::serve::{SOCKET, report, run_as};

const WITHOUT_SYSCALLS: &[&str] = &["--groups", "SCHED,irq"];

/// The tracepoints that a process has attached programs to, as the kernel tells.
pub fn tracepoints_of(pid: u32) -> BTreeSet<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let all: String = descriptors.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
    all.lines().filter_map(|line| Some(line.strip_prefix("tp_name:")?.trim().to_owned())).collect()
}

#[track_caller]
fn assert_spares_system_calls(ktaud: u32) {
    let attached = tracepoints_of(ktaud);
    assert!(attached.contains("sched_switch") && attached.contains("irq_handler_entry"));
    for hook in ["sys_enter", "sys_exit", "page_fault_user", "softirq_entry", "signal_deliver"] {
        assert!(!attached.contains(hook), "{attached:?}");
    }
}

pub fn measured(report: &Report) -> Vec<&str> {
    GROUPS.into_iter().filter(|group| report.threads[0].total.groups[*group].is_some()).collect()
}

fn sleepers() -> Command {
    let mut command = workload("sleepers", &["family"]);
    command.env("WORKLOAD_WAITS", "1");
    command
}

#[track_caller]
fn assert_whole_family(report: &Report) {
    assert_eq!(measured(report), ["IRQ", "SCHED", "KERNEL"]);
    assert_eq!(report.warnings_about("were not asked for"), 1);
    let regions = ["main", "thread", "child", "after exec", "after vfork"];
    for (region, naps) in regions.into_iter().zip(1..) {
        let function = report.function(region);
        let is_nap = |cause: &&serde_json::Value| cause["routine"] == "clock_nanosleep";
        let slept = function.total.causes.iter().find(is_nap).map(|cause| &cause["calls"]);
        // On a busy machine a nap can be over before the thread has had time to fall asleep.
        let preempted = function.total.routine("SCHED", "preempted").calls;
        let slept = slept.and_then(serde_json::Value::as_u64).unwrap_or(0);
        assert!(function.calls == 1 && slept <= naps && slept + preempted >= naps, "{function:?}");
    }
    assert!(report.threads_with("inside vfork").is_empty());
    assert_eq!(report.losses["threads_not_recorded"], 0);
}

#[test]
fn a_launched_family_records_with_no_hook_on_system_calls() {
    let lab = lab!();
    let mut session = lab.ktaud(WITHOUT_SYSCALLS).launch(&sleepers());
    session.process.await_stdout("ready");
    assert_spares_system_calls(session.process.pid());
    session.process.send("go");
    let run = session.finish().success();
    assert!(run.ktaud.stdout.contains("measured 1"));
    assert_whole_family(&run.report);
}

#[test]
fn an_attached_family_records_with_no_hook_on_system_calls() {
    let lab = lab!();
    let mut target = Process::serving(&sleepers());
    let session = lab.ktaud(WITHOUT_SYSCALLS).attach(&[target.pid()]);
    assert_spares_system_calls(session.process.pid());
    target.send("go");
    target.finish().success();
    assert_whole_family(&session.finish().success().report);
}

#[test]
fn seccomp_filters_are_seen_with_no_hook_on_system_calls() {
    let lab = lab!();
    for mode in ["filter_after_first_region", "filter_before_first_region", "filter_before_exec"] {
        let run = lab.ktaud(WITHOUT_SYSCALLS).launch(&workload("sandbox", &[mode])).finish();
        run.ktaud.assert_mentions(&["seccomp"]);
        assert_eq!(run.success().ktaud.stdout, "survived\n");
    }
}

#[test]
fn a_session_of_the_service_gets_the_groups_that_it_asks_for() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let program = lab.public(&workload("sleepers", &["family"]));
    let options = [WITHOUT_SYSCALLS, &["-o", "out"]].concat();
    Process::run(&run_as(AS_NOBODY, &lab, &options, &program)).success();
    assert_whole_family(&report(&lab, "out"));
}

#[test]
fn a_nested_group_brings_the_groups_of_its_system_calls() {
    let lab = lab!();
    let mut program = wrapped(&[], &workload("network", &["all"]));
    let mut session = lab.ktaud(&["--groups", "TCP"]).launch(program.env("WORKLOAD_WAITS", "1"));
    session.process.await_stdout("ready");
    assert!(tracepoints_of(session.process.pid()).contains("sys_enter"));
    session.process.send("go");
    let report = session.finish().success().report;
    assert_eq!(measured(&report), ["SYSCALL", "SOCKET", "TCP", "KERNEL"]);
    assert_eq!(report.function("tcp4").total.routine("TCP", "tcp:write").calls, 100);
    lab.ktaud(&["--groups", "SCHED,DISK"]).assert_refuses(&["DISK", "choose among SYSCALL"]);
}
