//! A server under a ktaud whose intervals end when the test says so.

use std::fs;
use std::path::{Path, PathBuf};

use ktau_tests::{Lab, Process, Report, Session, Signal, Thread, eventually, workload};
use serde_json::Value;

pub const ON_REQUEST: [&str; 4] = ["--history", "1h", "--interval", "1000s"];

pub fn launch(lab: &Lab, program: &str, options: &[&str]) -> Session {
    let mut session = lab.ktaud(options).launch(&workload(program, &["serve"]));
    session.process.await_stdout("ready");
    session
}

pub fn end_interval(session: &mut Session) {
    session.process.signal(Signal::USR1);
    session.process.await_stderr("ktaud: wrote a snapshot");
}

/// In the order of time.
pub fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|it| it.extension() == Some(extension.as_ref())));
    paths.sort();
    paths
}

/// When each interval begins and when the last one ends, as lengths from the start.
pub fn bounds(dir: &Path) -> Vec<String> {
    let times = |path: &PathBuf| {
        let pair = Path::new(path.file_stem().unwrap()).extension().unwrap().to_str().unwrap();
        <[&str; 2]>::from(pair.split_once('-').unwrap()).map(|ns| ns.parse::<u64>().unwrap())
    };
    let all = Vec::from_iter(files(dir, "interval").iter().map(times));
    let instants = all.iter().map(|[start, _]| start).chain(all.last().map(|[_, end]| end));
    instants.map(|ns| format!("{}ns", ns - all[0][0])).collect()
}

pub fn window(dir: &Path, options: &[&str]) -> Report {
    Report::parse_window(&Process::run(Report::command(dir).args(options)).success().stdout)
}

pub fn each_interval(dir: &Path) -> Vec<Report> {
    bounds(dir)
        .windows(2)
        .map(|pair| window(dir, &["--from", &pair[0], "--to", &pair[1]]))
        .collect()
}

pub fn getppids(report: &Report) -> u64 {
    report.sum(|thread| thread.total.getppids())
}

pub fn waits_on<'a>(thread: &'a Thread, object: &str) -> Vec<&'a Value> {
    thread.more["waits"].as_array().unwrap().iter().filter(|it| it["object"] == object).collect()
}

pub fn await_capture(dir: &Path) {
    eventually("a capture is written", || files(dir, "capture").pop());
}
