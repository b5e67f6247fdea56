//! The daemon's own time and memory.

use std::fs;
use std::process::Command;
use std::time::Duration;

use ktau_tests::{Lab, Process, built, workload};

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
