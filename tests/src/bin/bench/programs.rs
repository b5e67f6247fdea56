//! Whole programs, and the daemon itself.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use ktau_tests::{Lab, Process, Redis, built, shell, workload};

use crate::RUNS;
use crate::kernel::{bpftrace, under_bpftrace};
use crate::table::Table;

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// `work` makes the process with `pid` do its job once.
fn compare(
    lab: &Lab,
    table: &mut Table,
    (name, goal): (&str, f64),
    pid: u32,
    mut work: impl FnMut(),
) {
    let mut best = || (0..RUNS).map(|_| seconds(&mut work)).fold(f64::MAX, f64::min);
    let before = best();
    let session = lab.ktaud(&[]).attach(&[pid]);
    let profiled = best();
    let report = session.detach().report;
    assert!(report.sum(|thread| thread.total.group("SYSCALL").calls) > 0, "the work is recorded");
    let scripted = under_bpftrace(pid, &mut best);
    let bare = before.min(best());
    let slowdown = |seconds: f64| 100.0 * (seconds / bare - 1.0);
    table.goal(&format!("Slowdown of {name}, in %"), slowdown(profiled), goal);
    table.note(&format!("Slowdown of {name} by the bpftrace script, in %"), slowdown(scripted));
}

/// A shell that runs `job` for each request.
fn repeating(lab: &Lab, job: &str) -> Process {
    let script = format!(
        "echo ready; while read line; do {job} </dev/null >/dev/null || exit; echo done; done"
    );
    Process::serving(shell(&script).current_dir(lab.directory()))
}

pub fn measure(lab: &Lab, table: &mut Table) {
    let redis = Redis::start(lab);
    let load = || drop(redis.client("redis-benchmark", &["-q", "-t", "set,get", "-n", "25000"]));
    compare(lab, table, ("Redis under its benchmark", 5.0), redis.server.pid(), load);
    drop(redis);

    let headers = format!("{WORKLOADS}/../../profiler-client/include");
    let mut builder = repeating(
        lab,
        &format!("cc -O2 -D_GNU_SOURCE -I '{headers}' -c '{WORKLOADS}/bench_scopes.c'"),
    );
    compare(lab, table, ("a compile", 2.0), builder.pid(), || builder.request(1));

    let source = format!("{WORKLOADS}/mpi/bench_solver.c");
    Process::run(Command::new("mpicc").args(["-O2", &source, "-o", &lab.path("solver")])).success();
    let mut launcher = repeating(
        lab,
        "mpirun --allow-run-as-root --oversubscribe -np 2 --mca btl self,vader --mca oob_tcp_if_include lo ./solver",
    );
    compare(lab, table, ("an MPI solver", 1.0), launcher.pid(), || launcher.request(1));
}

pub fn measure_daemon(lab: &Lab, table: &mut Table) {
    let mut ktaud = Command::new(built("ktaud"));
    let ours =
        seconds(|| Process::run(ktaud.args(["-o", &lab.path("true"), "--", "true"])).success());
    let theirs = seconds(|| Process::run(&bpftrace("cpid", &["-c", "/bin/true"])).success());
    table.goal("`ktaud -- true`, in seconds", ours, 0.5);
    table.goal("`ktaud -- true` / bpftrace's start to exit", ours / theirs, 0.5);

    let target = Process::serving(&workload("bench_kernel", &["hundred_threads"]));
    let session = lab.ktaud(&[]).attach(&[target.pid()]);
    let pid = session.process.pid();
    // Long enough for one periodic snapshot.
    let (before_ns, window) = (cpu_ns(pid), Duration::from_millis(10_500));
    std::thread::sleep(window);
    table.goal(
        "ktaud at 100 threads, in % of a core",
        100.0 * (cpu_ns(pid) - before_ns) / window.as_nanos() as f64,
        1.0,
    );
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("ktaud is running");
    let (resident, maps) = (field(&status, "VmRSS:") * 1024.0, map_bytes(pid));
    let own = field(&status, "RssAnon:") * 1024.0;
    table.goal("ktaud at 100 threads, resident, in MB", resident / 1e6, 50.0);
    table.goal("The same as its own memory plus all eBPF maps", (own + maps) / 1e6, 50.0);
    assert_eq!(session.detach().report.threads.len(), 100, "every thread is recorded");
}

fn field(text: &str, name: &str) -> f64 {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    value.unwrap_or(0.0)
}

fn files(folder: &str, name: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).expect("ktaud is running").flatten();
    entries
        .filter_map(|entry| fs::read_to_string(format!("{}{name}", entry.path().display())).ok())
        .collect()
}

fn cpu_ns(pid: u32) -> f64 {
    files(&format!("/proc/{pid}/task"), "/schedstat").iter().map(|line| field(line, "")).sum()
}

/// Of the maps that its programs use, and of the arrays that it holds.
fn map_bytes(pid: u32) -> f64 {
    let infos = files(&format!("/proc/{pid}/fdinfo"), "");
    let json = |arguments: &[&str]| -> serde_json::Value {
        serde_json::from_str(
            &Process::run(Command::new("bpftool").arg("-j").args(arguments)).success().stdout,
        )
        .expect("bpftool prints JSON")
    };
    let held = |name: &str, entry: &serde_json::Value| {
        infos.iter().any(|info| Some(field(info, name)) == entry["id"].as_f64())
    };
    let (programs, maps) = (json(&["prog"]), json(&["map"]));
    let programs =
        programs.as_array().into_iter().flatten().filter(|program| held("prog_id:", program));
    let used: Vec<_> =
        programs.flat_map(|program| program["map_ids"].as_array().into_iter().flatten()).collect();
    let maps = maps
        .as_array()
        .into_iter()
        .flatten()
        .filter(|map| held("map_id:", map) || used.contains(&&map["id"]));
    maps.filter_map(|map| map["bytes_memlock"].as_f64()).sum()
}
