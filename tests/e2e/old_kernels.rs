//! Kernels that lack a feature. Guests have real ones; here a debug build is told to do without.

use std::process::Command;

use ktau_tests::{Lab, Process, Report, built, has_in_btf, lab, require_programs, workload};

/// What the kernels that cannot be booted here lack, by the name of a helper or the like.
const LINUX_5_15: &str = "bpf_loop,bpf_find_vma,prev_state,contention_begin,sched_exit_tp";
const LINUX_5_14: &str = "bpf_loop,bpf_find_vma,prev_state,bpf_task_pt_regs,bpf_get_attach_cookie";
const LINUX_5_17: &str = "prev_state";

fn run(lab: &Lab, lacks: &str, options: &[&str], command: &Command) -> Report {
    let session = lab.ktaud(options).env("KTAU_WITHOUT_HOOKS", lacks).launch(command);
    session.finish().success().report
}

#[test]
fn marks_stacks_and_waits_do_without_the_newer_helpers() {
    let lab = lab!();
    for lacks in [LINUX_5_14, LINUX_5_15, LINUX_5_17] {
        let marked = run(&lab, lacks, &[], &workload("family", &["nested"]));
        marked.assert_work("inner", 3, 60);
        assert!(marked.threads[0].total.groups.values().all(Option::is_some));
        assert_eq!(marked.warnings_about("bpf_find_vma"), usize::from(lacks != LINUX_5_17));

        let ktaud = lab.ktaud(&[]).env("KTAU_WITHOUT_HOOKS", lacks);
        let mut session = ktaud.launch(&workload("incident", &["serve"]));
        session.process.await_stdout("ready");
        session.process.request(20);
        session.process.request(0);
        let thread = &session.finish().success().report.threads[0];
        assert_eq!(thread.stacks().getppids_in("handle"), 210);
        let waits = thread.more["waits"].as_array().unwrap();
        let wait = waits.iter().find(|wait| wait["object"] == "table_lock").unwrap();
        assert_eq!([&wait["function"], &wait["woken_by"]["function"]], ["handle", "flush_log"]);
    }
}

#[test]
fn faults_in_a_system_call_have_their_time_without_typed_tasks() {
    let report = run(&lab!(), LINUX_5_14, &[], &workload("groups", &["all"]));
    let faults = report.function("faults in read").total.group("EXCEPT");
    assert!(faults.calls == 64 && faults.time_ns > 0, "{faults:?}");
    assert_eq!(report.losses["faults_without_start"], 0);
}

#[test]
fn python_is_unwound_without_bpf_loop() {
    require_programs!("python3");
    let script =
        "import os, time\ndef work():\n  for _ in range(50): os.getppid()\ntime.sleep(1)\nwork()";
    let report =
        run(&lab!(), LINUX_5_14, &[], Command::new("/usr/bin/python3").args(["-c", script]));
    let stacks = report.threads[0].stacks();
    assert_eq!(stacks.getppids_in("work") + stacks.getppids_in("[unread Python]"), 50);
    assert!(stacks.functions.iter().any(|frame| frame.name == "<module>"));
}

#[test]
fn probes_take_cookies_and_nothing_newer() {
    let lab = lab!();
    let probing = |lacks| lab.ktaud(&["--probe", "handle"]).env("KTAU_WITHOUT_HOOKS", lacks);
    let mut session = probing(LINUX_5_15).launch(&workload("incident", &["serve"]));
    session.process.await_stdout("ready");
    session.process.request(20);
    session.finish().success().report.assert_work("handle", 20, 200);
    let refusal = probing(LINUX_5_14).launch(&workload("incident", &["serve"])).process.finish();
    refusal.assert_mentions(&["bpf_get_attach_cookie", "--instrument"]);
    assert_eq!((refusal.status, refusal.stdout.as_str()), (125, ""));
}

#[test]
fn this_kernel_has_all_ten_groups_and_the_doctor_names_what_it_lacks() {
    let lab = lab!();
    let verdict = Process::run(Command::new(built("ktaud")).arg("doctor")).success().stdout;
    let report = lab.launch(&workload("family", &["nested"])).report;
    assert!(verdict.contains("all ten are measured"), "{verdict}");
    for (helper, is_of_waits) in
        [("find_vma", true), ("snprintf", true), ("get_attach_cookie", false)]
    {
        let lacks = !has_in_btf(&format!("BPF_FUNC_{helper}"));
        assert_eq!(verdict.contains(&format!("bpf_{helper}")), lacks, "{verdict}");
        assert_eq!(report.warnings_about(helper), usize::from(lacks && is_of_waits));
    }
}
