//! `--cgroup` and `--all`. They see more than a test has started, so they run in guests only.

use std::fs;

use ktau_tests::{Process, has_in_btf, in_guest, lab, shell, workload};

const CGROUP: &str = "/sys/fs/cgroup/service";

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn a_cgroup_is_covered_now_and_later() {
    assert!(in_guest());
    let lab = lab!();
    fs::create_dir_all(format!("{CGROUP}/below")).unwrap();
    let probed = lab.public(&workload("probed", &["serve"]));
    let join = |server: &Process, place: &str| {
        fs::write(format!("{CGROUP}/{place}/cgroup.procs"), server.pid().to_string()).unwrap();
    };
    let [mut present, mut outsider] = [(); 2].map(|()| Process::serving(&probed));
    let mut linked = Process::serving(&workload("rounds", &["serve"]));
    join(&present, ".");
    join(&linked, "below");
    let has_probes = has_in_btf("BPF_FUNC_get_attach_cookie");
    let probes: &[&str] =
        if has_probes { &["--probe", "probed:inner", "--probe-system-wide"] } else { &[] };
    let mut session = lab.ktaud(&[&["--cgroup", "service"], probes].concat()).start();
    session.process.await_stderr("ktaud: attached to 2 processes");

    let mut start = shell(&format!(r#"echo $$ > {CGROUP}/below/cgroup.procs && exec "$0" serve"#));
    let mut later = Process::serving(start.arg(probed.get_program()));
    for (server, amount) in
        [&mut present, &mut later, &mut linked, &mut outsider].into_iter().zip(1..)
    {
        server.request(amount);
    }
    let report = session.detach().report;
    for (server, amount) in [(&present, 1), (&later, 2)] {
        assert_eq!(report.thread(server.pid()).total.getppids(), amount);
        if has_probes {
            report.thread(server.pid()).assert_work("inner", 1, amount);
        }
    }
    report.thread(linked.pid()).assert_work("round", 1, 3);
    assert_eq!(report.threads.len(), 3);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn a_cgroup_is_joined_with_no_hook_on_system_calls() {
    assert!(in_guest());
    let lab = lab!();
    let group = "/sys/fs/cgroup/unhooked";
    fs::create_dir(group).unwrap();
    let mut moved = Process::serving(&workload("probed", &["serve"]));
    let mut session = lab.ktaud(&["--cgroup", "unhooked", "--groups", "SCHED"]).start();
    session.process.await_stderr("ktaud: attached");
    fs::write(format!("{group}/cgroup.procs"), moved.pid().to_string()).unwrap();
    moved.request(1);
    moved.await_sleep();
    let mut start = shell(&format!(r#"echo $$ > {group}/cgroup.procs && exec "$0" serve"#));
    let mut joined = Process::serving(start.arg(workload("rounds", &[]).get_program()));
    joined.request(1);
    let report = session.detach().report;
    assert!(report.thread(moved.pid()).total.routine("SCHED", "blocked").calls > 0);
    assert_eq!(report.thread(joined.pid()).function("round").calls, 1);
}

#[test]
#[ignore = "runs in the guests of `cargo xtask test --all`"]
fn all_has_every_process_in_its_periodic_snapshots() {
    assert!(in_guest());
    let lab = lab!();
    let serve = workload("probed", &["serve"]);
    let mut present = Process::serving(&serve);
    // Naming the frames of debug builds takes an emulator so long that snapshots would be minutes apart.
    let mut session = lab.ktaud(&["--all", "--no-stacks", "--interval", "1s"]).start();
    session.process.await_stderr("ktaud: attached");
    let mut later = Process::serving(&serve);
    present.request(10);
    later.request(20);
    let pids = [present.pid(), later.pid()];
    later.finish().success();
    let work = |report: &ktau_tests::Report| {
        pids.map(|pid| report.sum(|thread| u64::from(thread.pid == pid) * thread.total.getppids()))
    };
    session.await_snapshot(|report| work(report) == [10, 20]);
    present.request(5);
    let report = session.detach().report;
    assert_eq!(work(&report), [15, 20]);
    assert!(report.thread(1).total.routine("SCHED", "blocked").time_ns > 0);
    assert_eq!(report.thread(2).name, "kthreadd");
}
