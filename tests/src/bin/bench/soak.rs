//! Whether ktaud's memory stays flat over many short processes and many intervals.

use std::fs;
use std::path::Path;

use ktau_tests::{Lab, Process, shell, workload_path};

use crate::daemon::memory_mb;
use crate::table::Table;

const STEPS: u64 = 100;
const PROCESSES_PER_STEP: u64 = 10_000;
/// A day has so many of the default length.
const INTERVALS: u64 = 8640;

/// The number of the latest, which a file's name has.
fn intervals_written(dir: &Path) -> u64 {
    let number = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        name.strip_suffix(".interval")?.rsplit('.').nth(1)?.split_once('-')?.1.parse().ok()
    };
    fs::read_dir(dir).expect("ktaud has made it").flatten().filter_map(number).max().unwrap_or(0)
}

pub fn measure(lab: &Lab, table: &mut Table) {
    let mut script =
        shell(r#"echo ready; while read count; do "$0" forks $count || exit; echo done; done"#);
    let mut parent = Process::serving(script.arg(workload_path("incident")));
    let options = ["--light", "--history", "24h", "--history-size", "16M", "--interval", "1s"];
    let mut session = lab.ktaud(&options).attach(&[parent.pid()]);
    let daemon = session.process.pid();
    for step in 1..=STEPS {
        parent.request(PROCESSES_PER_STEP);
        if [STEPS / 10, STEPS / 2, STEPS].contains(&step) {
            let name = format!(
                "ktaud with its eBPF maps after {} processes, in MB",
                step * PROCESSES_PER_STEP
            );
            table.goal(&name, memory_mb(daemon)[1], 150.0);
        }
    }
    // A snapshot that is asked for ends an interval too, and sooner than a day.
    let first = intervals_written(&session.output);
    for count in 1..=INTERVALS {
        parent.request(1);
        session.process.signal(ktau_tests::Signal::USR1);
        session.process.await_stderr("ktaud: wrote a snapshot");
        if [INTERVALS / 10, INTERVALS].contains(&count) {
            table.goal(
                &format!("After {count} more intervals, in MB"),
                memory_mb(daemon)[1],
                150.0,
            );
        }
    }
    assert!(intervals_written(&session.output) >= first + INTERVALS);
    let report = session.detach().report;
    let lost = report.losses["threads_not_followed"] + report.losses["notices_lost"];
    let counted =
        report.sum(|thread| thread.more["summed_threads"].as_u64().expect("it is a number"));
    let started = 1 + STEPS * (1 + PROCESSES_PER_STEP) + 2 * INTERVALS;
    table.note(
        "Threads that the history counts / threads that ran",
        counted as f64 / started as f64,
    );
    table.goal("Threads that were lost", lost as f64, 0.0);
}
