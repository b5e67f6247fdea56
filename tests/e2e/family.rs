//! Nested functions, threads, children and exec.

use std::collections::HashSet;

use ktau_tests::{Report, lab, workload};

/// The children of `children`, by the region that each runs.
const CHILDREN: [&str; 4] = ["after fork", "after clone", "after vfork", "after spawn"];

fn family(mode: &str) -> std::process::Command {
    workload("family", &[mode])
}

#[test]
fn nested_functions_have_total_and_self_costs() {
    for report in lab!().launch_and_attach(&family("nested")) {
        let expected = [
            ("outer", 1, 10, 92),
            ("inner", 3, 60, 75),
            ("leaf", 4, 22, 22),
            ("recurse", 50, 50, 50),
        ];
        for (name, calls, own, total) in expected {
            report.assert_work(name, calls, own);
            report.function(name).total.assert_syscalls(&[("getppid", total)]);
        }
        let recursive = report.function("recurse");
        assert_eq!(recursive.total.wall_ns, recursive.own.wall_ns, "recursion counts once");
        assert_eq!(report.thread_with("outer").total.getppids(), 143);
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn each_thread_has_its_own_counts() {
    for report in lab!().launch_and_attach(&family("threads")) {
        let parent = report.thread_with("parent");
        assert_eq!((report.threads.len(), parent.thread, parent.total.getppids()), (5, 0, 0));
        for number in 1..=4 {
            let worker = report.thread_named(&format!("worker {number}"));
            worker.assert_work("work", 1, 100 * number);
            assert_eq!(worker.total.getppids(), 100 * number + 1);
            assert_eq!(
                (worker.pid, worker.node, worker.functions.len()),
                (parent.pid, parent.node, 1)
            );
        }
    }
}

fn assert_parent_is_untouched(report: &Report) {
    let parent = report.thread_with("before");
    parent.assert_work("before", 1, 11);
    parent.assert_work("open", 1, 10);
    assert_eq!((parent.functions.len(), parent.total.getppids()), (2, 21));
}

#[test]
fn children_start_from_zero_however_they_are_made() {
    for report in lab!().launch_and_attach(&family("children")) {
        assert_parent_is_untouched(&report);
        for (region, getppids) in CHILDREN.into_iter().zip([32, 30, 34, 30]) {
            report.assert_work(region, 1, 30);
            assert_eq!(report.thread_with(region).total.getppids(), getppids, "{region}");
        }
        // The call that was open at the fork is the parent's.
        let forked = report.thread_with("after fork");
        forked.assert_work("open [in child]", 1, 2);
        assert!(!forked.function("open [in child]").open && forked.find("open").is_none());
        let nodes: HashSet<_> = report.threads.iter().map(|thread| thread.node).collect();
        assert_eq!((report.threads.len(), nodes), (5, (0..5).collect()));
    }
}

#[test]
fn on_fork_include_keeps_the_data_of_the_parent() {
    let run =
        lab!().ktaud(&["--on-fork", "include"]).launch(&family("children")).finish().success();
    let forked = run.report.thread_with("after fork");
    forked.assert_work("before", 1, 11);
    forked.assert_work("open", 1, 5 + 2);
    forked.assert_work("after fork", 1, 30);
    let parent = run.report.threads.iter().find(|thread| thread.node == 0).expect("a first node");
    parent.assert_work("open", 1, 10);
    assert!(parent.find("after fork").is_none());
}

#[test]
fn no_follow_leaves_children_out_but_not_threads() {
    let lab = lab!();
    let run = |mode| lab.ktaud(&["--no-follow"]).launch(&family(mode)).finish().success().report;
    let report = run("children");
    assert_eq!(report.threads.len(), 1);
    assert_parent_is_untouched(&report);
    assert_eq!(run("threads").threads_with("work").len(), 4);
}

#[test]
fn a_child_with_no_regions_passes_the_profiler_on() {
    for report in lab!().launch_and_attach(&family("grandchild")) {
        report.assert_work("grandchild", 1, 30);
        assert_eq!(report.threads.len(), 3);
    }
}

fn assert_both_sides_of_exec(report: &Report) {
    report.assert_work("before exec", 1, 11);
    report.assert_work("after exec", 1, 30);
    let interrupted = report.function("open at exec");
    assert!(interrupted.open);
    assert_eq!(interrupted.total.getppids(), 0, "it ends with the old program");
    assert_eq!(report.sum(|thread| thread.total.routine("SYSCALL", "execve").calls), 1);
}

#[test]
fn exec_keeps_what_came_before() {
    for report in lab!().launch_and_attach(&family("exec_in_place")) {
        assert_both_sides_of_exec(&report);
        assert_eq!(report.sum(|thread| thread.total.getppids()), 41);
    }
}

#[test]
fn a_thread_that_is_not_the_leader_may_exec() {
    let report = lab!().launch(&family("exec_from_thread")).report;
    assert_both_sides_of_exec(&report);
    assert_eq!(report.thread_with("leader").total.getppids(), 7);
    assert_eq!(report.sum(|thread| thread.total.getppids()), 48);
}

#[test]
fn a_failed_exec_changes_nothing() {
    let report = lab!().launch(&family("failed_exec")).report;
    report.function("failed exec").total.assert_syscalls(&[("execve", 1)]);
    report.thread_with("failed exec").assert_work("later", 1, 30);
}

#[test]
fn the_main_thread_may_exit_first() {
    for report in lab!().launch_and_attach(&family("leader_exits_first")) {
        report.assert_work("leader", 1, 7);
        // A thread that finds a spare slot need not be reached.
        if has_thread_pidfds() || report.losses["threads_not_recorded"] == 0 {
            report.assert_work("survivor", 1, 30);
        } else {
            assert_eq!(report.sum(|thread| thread.total.getppids()), 37);
            assert_eq!(report.losses["threads_not_recorded"], 1);
            assert_eq!(report.warnings_about("once the main thread has exited"), 1);
        }
    }
}

/// Without them, before Linux 6.9, ktaud reaches a process's descriptors through its main thread.
fn has_thread_pidfds() -> bool {
    use rustix::process::{PidfdFlags, getpid, pidfd_open};
    pidfd_open(getpid(), PidfdFlags::from_bits_retain(libc::O_EXCL as u32)).is_ok()
}

#[test]
fn a_program_without_the_library_has_thread_totals() {
    for report in lab!().launch_and_attach(&workload("unlinked", &["family"])) {
        let totals =
            ["unlinked", "helper thread", "helper child"].map(|name| report.thread_named(name));
        assert_eq!(totals.map(|thread| thread.total.getppids()), [100, 200, 200]);
        assert_eq!(report.sum(|thread| thread.functions.len() as u64), 0);
    }
}

#[test]
fn a_command_is_counted_from_its_first_instruction_to_its_last() {
    let report = lab!().launch(&workload("bare", &[])).report;
    report.thread_named("bare").total.assert_syscalls(&[("getppid", 3), ("exit_group", 1)]);
    assert_eq!(report.threads.len(), 1);
}

#[test]
fn io_uring_workers_are_rows_without_user_time() {
    let lab = lab!();
    for (mode, prefix) in [("ring_workers", "iou-wrk"), ("ring_poller", "iou-sqp")] {
        let run = lab.launch_unharmed(&workload("unlinked", &[mode]));
        let worker = run.report.threads.iter().find(|thread| thread.name.starts_with(prefix));
        let worker = worker.unwrap_or_else(|| panic!("no {prefix} in {:#?}", run.report.threads));
        assert_eq!(
            (worker.total.user_ns, &worker.more["role"]),
            (Some(0), &"kernel_worker".into())
        );
        assert!(run.text().contains("not charged"), "{}", run.text());
    }
}
