//! Which processes a probe counts in: children, bystanders, containers and linked programs.

use std::fs;
use std::process::Command;

use ktau_tests::{Process, Report, lab, shell, workload, wrapped};

use super::{assert_nested, probed, probing, probing_system_wide};
use crate::namespaces::{NEW_NAMESPACE, contained, inside, interrupt_inside};

#[track_caller]
fn assert_four_workers(report: &Report) {
    let workers = report.threads_with("inner");
    assert_eq!(workers.len(), 4);
    workers.iter().for_each(|worker| worker.assert_work("inner", 1, 30));
}

#[test]
fn system_wide_the_workers_of_a_script_are_counted_and_a_bystander_is_not() {
    let lab = lab!();
    let mut bystander = Process::serving(&probed(&lab, "serve"));
    fs::write(lab.path("start.sh"), "\"$(dirname \"$0\")/probed\" workers\nexit $?\n").unwrap();
    let mut session =
        probing_system_wide(&lab, &["inner"]).launch(Command::new("sh").arg(lab.path("start.sh")));
    session.process.await_stdout("ready");
    bystander.request(1000);
    let report = session.finish().success().report;
    assert_four_workers(&report);
    assert!(report.threads.iter().all(|thread| thread.pid != bystander.pid()));
    assert_eq!(report.losses["probes_placed_late"], 0);
}

#[test]
fn attaching_finds_the_workers_that_exist() {
    let lab = lab!();
    let server = Process::serving(&probed(&lab, "workers"));
    let session = probing(&lab, &["inner"]).attach(&[server.pid()]);
    server.finish().success();
    assert_four_workers(&session.finish().success().report);
}

#[test]
fn a_child_goes_on_in_the_call_that_forked_it() {
    let lab = lab!();
    let command = probed(&lab, "forking");
    for (on_fork, calls, getppids) in [("exclude", 1, 20), ("include", 2, 30)] {
        let probes = ["--probe", "forking", "--probe", "inner", "--probe-system-wide"];
        let ktaud = lab.ktaud(&[&probes[..], &["--on-fork", on_fork]].concat());
        let report = ktaud.launch(&command).finish().success().report;
        report.thread_named("probed").assert_work("inner", 2, 50);
        let child = report.thread_named("child");
        child.assert_work("inner", calls, getppids);
        let resumed = if on_fork == "exclude" { "forking [in child]" } else { "forking" };
        child.assert_work(resumed, 1, 1);
        assert_eq!((child.total.getppids(), child.function(resumed).open), (getppids + 1, false));
    }
}

#[test]
fn no_follow_puts_no_breakpoint_into_a_bystander() {
    let lab = lab!();
    let command = probed(&lab, "hot");
    let [mut target, mut bystander] = [(); 2].map(|()| Process::serving(&command));
    let session = lab.ktaud(&["--no-follow", "--probe", "tiny"]).attach(&[target.pid()]);
    let states = [&mut target, &mut bystander].map(|server| super::ask(server, "5"));
    assert_eq!(states, ["probed", "untouched"]);
    session.detach().report.assert_work("tiny", 5, 0);
}

#[test]
fn in_pid_namespaces_only_the_chosen_process_is_counted() {
    let lab = lab!();
    let command = probed(&lab, "serve");
    let [(mut chosen, pid), (mut other, _)] = [contained(&command), contained(&command)];
    let mut work = || {
        chosen.request(10);
        other.request(20);
    };
    let from_the_host = probing(&lab, &["inner"]).attach(&[pid]);
    work();
    let report = from_the_host.detach().report;
    report.assert_work("inner", 1, 10);
    assert_eq!(report.thread(pid).more["inner_pid"], 1);
    // The tests may be in a container themselves.
    let host_pid = report.thread(pid).more["metadata"].get("Host PID").cloned();
    let host_pid = host_pid.unwrap_or(pid.to_string().into());

    let from_inside = inside(probing(&lab, &["inner"]), pid).attach(&[1]);
    work();
    let report = interrupt_inside(from_inside).report;
    report.thread(1).assert_work("inner", 1, 10);
    assert_eq!(report.thread(1).more["metadata"]["Host PID"], host_pid);
    assert_eq!(report.threads.len(), 1);
}

#[test]
fn from_a_parent_namespace_probes_follow_into_a_new_one() {
    let lab = lab!();
    let command = wrapped(NEW_NAMESPACE, &probed(&lab, "nested"));
    let ktaud = probing_system_wide(&lab, &["outer", "inner"]).under(NEW_NAMESPACE);
    let report = ktaud.launch(&command).finish().success().report;
    assert_nested(&report);
    assert_eq!(report.thread_with("outer").more["inner_pid"], 1);
}

#[test]
fn programs_in_a_container_are_attached_from_the_host() {
    let lab = lab!();
    // The program's file is on a file system that only the container has.
    let script = r#"mount -t tmpfs none "$1" && cp "$0" "$1/app" &&
        exec unshare --net --ipc --uts --user --map-root-user "$1/app" serve"#;
    for (name, options, row) in
        [("rounds", &[][..], "round"), ("probed", &["--probe", "inner"], "inner")]
    {
        let mut start = shell(script);
        start.arg(workload(name, &[]).get_program()).arg(lab.path(name));
        fs::create_dir(lab.path(name)).unwrap();
        let (mut container, pid) = contained(&start);
        let session = lab.ktaud(options).attach(&[pid]);
        container.request(10);
        let report = session.detach().report;
        report.thread(pid).assert_work(row, 1, 10);
        assert_eq!(report.thread(pid).more["inner_pid"], 1);
    }
}

#[test]
fn a_linked_program_beside_a_probed_one_records_its_regions() {
    let lab = lab!();
    let mut both = shell(r#""$0" nested && "$1" nested"#);
    both.arg(probed(&lab, "nested").get_program()).arg(workload("family", &[]).get_program());
    let report =
        probing_system_wide(&lab, &["probed:outer"]).launch(&both).finish().success().report;
    report.thread_named("probed").assert_work("outer", 3, 69);
    report.thread_named("family").assert_work("inner", 3, 60);
}

#[test]
fn probed_functions_and_linked_regions_nest_in_one_tree() {
    let lab = lab!();
    let command = lab.public(&workload("mixed", &[]));
    let report = probing(&lab, &["lookup"]).launch(&command).finish().success().report;
    assert!(report.thread_with("lookup").ktau_ns > 0);
    assert_eq!(report.thread_with("lookup").total.getppids(), 60);
    report.assert_work("aside", 1, 30);
    for (name, own, total) in [("request", 10, 60), ("lookup", 20, 50), ("parse", 30, 30)] {
        report.assert_work(name, 10, own);
        report.function(name).total.assert_syscalls(&[("getppid", total)]);
    }
}
