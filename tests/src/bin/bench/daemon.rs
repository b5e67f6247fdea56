//! The daemon's own time and memory.

use std::fs;
use std::process::Command;
use std::time::Duration;

use ktau_tests::{Ktaud, Lab, Process, built, workload};

use crate::conditions::bpftrace;
use crate::figures::Figures;
use crate::table::Table;

pub fn measure(lab: &Lab, table: &mut Table) {
    let seconds = |command: &Command| {
        Figures::best(|| Figures::timed(|| Process::run(command).success()))["seconds"]
    };
    let options = ["--overwrite", "-o", &lab.path("true"), "--", "true"];
    let ours = seconds(Command::new(built("ktaud")).args(options));
    let theirs = seconds(&bpftrace(&["cpid".to_owned()], &["-c", "/bin/true"]));
    table.goal("`ktaud -- true`, in seconds", ours, 0.5);
    table.goal("`ktaud -- true` / bpftrace's start to exit", ours / theirs, 0.5);

    // Long enough for one periodic snapshot.
    let window = Duration::from_millis(10_500);
    for (how, options, goal_mb) in
        [("without", &["--no-stacks", "--no-waits"][..], 50.0), ("with", &[], 150.0)]
    {
        let used = at_100_threads(lab.ktaud(options), window);
        let name = |what| format!("ktaud at 100 threads {how} stacks and waits: {what}");
        table.goal(&name("% of a core"), used["cpu_percent"], 1.0);
        table.goal(&name("resident, in MB"), used["resident_mb"], goal_mb);
        table.goal(&name("its own memory and all eBPF maps, in MB"), used["with_maps_mb"], goal_mb);
    }
}

/// The processor time that `ktaud` takes within `window`, and its memory after that.
pub fn at_100_threads(ktaud: Ktaud, window: Duration) -> Figures {
    let target = Process::serving(&workload("bench_kernel", &["hundred_threads"]));
    let session = ktaud.attach(&[target.pid()]);
    let pid = session.process.pid();
    let before_ns = cpu_ns(pid);
    std::thread::sleep(window);
    let cpu_percent = 100.0 * (cpu_ns(pid) - before_ns) / window.as_nanos() as f64;
    let [resident_mb, with_maps_mb] = memory_mb(pid);
    assert_eq!(session.detach().report.threads.len(), 100, "every thread is recorded");
    Figures::from([
        ("cpu_percent", cpu_percent),
        ("resident_mb", resident_mb),
        ("with_maps_mb", with_maps_mb),
    ])
}

/// What a ktaud has resident, and its own memory with all its eBPF maps.
pub fn memory_mb(pid: u32) -> [f64; 2] {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("ktaud is running");
    let [resident, own] = ["VmRSS:", "RssAnon:"].map(|name| field(&status, name) * 1024.0);
    [resident / 1e6, (own + map_bytes(pid)) / 1e6]
}

pub fn field(text: &str, name: &str) -> f64 {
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

pub fn cpu_ns(pid: u32) -> f64 {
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
