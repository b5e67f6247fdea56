//! `ktaud --trace` and `ktau replay`.

use std::fs;
use std::path::{Path, PathBuf};

use ktau_tests::{Finished, Lab, Process, Report, Run, ktau, lab, workload};
use serde_json::Value;

fn trace(lab: &Lab, options: &[&str], mode: &str) -> Run {
    let options = [&["--trace"], options].concat();
    lab.ktaud(&options).launch(&workload("traced", &[mode])).finish().success()
}

fn replay(run: &Run, options: &[&str]) -> Finished {
    Process::run(ktau(&["replay"]).arg(&run.output).args(options))
}

pub fn trace_file(run: &Run) -> PathBuf {
    let mut paths = fs::read_dir(&run.output).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|it| it == "trace")).expect("there is a trace")
}

pub fn json(directory: &Path) -> Value {
    let report = Process::run(ktau(&["report", "--format", "json"]).arg(directory)).success();
    serde_json::from_str(&report.stdout).unwrap()
}

/// Names the first place where two reports differ, which comparing them whole would not.
#[track_caller]
pub fn assert_same(live: &Value, replayed: &Value, path: &str) {
    match (live, replayed) {
        (Value::Object(live), Value::Object(replayed)) if live.keys().eq(replayed.keys()) => {
            // A trace does not hold these.
            let untraced = ["waits", "longest_waits", "longest_syscalls", "errors"];
            for (key, value) in
                live.iter().filter(|(key, it)| !(untraced.contains(&key.as_str()) && it.is_array()))
            {
                assert_same(value, &replayed[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(live), Value::Array(replayed)) if live.len() == replayed.len() => {
            for (nth, (value, other)) in live.iter().zip(replayed).enumerate() {
                assert_same(value, other, &format!("{path}[{nth} {}]", value["name"]));
            }
        }
        _ => assert_eq!(live, replayed, "at {path}"),
    }
}

#[track_caller]
pub fn assert_replays_exactly(lab: &Lab, run: &Run) {
    assert_eq!(run.report.losses["trace_events_dropped"], 0);
    let directory = lab.path("replayed");
    replay(run, &["-o", &directory, "--overwrite"]).success();
    assert_same(&json(&run.output)["threads"], &json(directory.as_ref())["threads"], "threads");
    assert_eq!(Report::read(directory.as_ref()).actual_losses(), run.report.actual_losses());
}

#[test]
fn a_replay_without_a_window_equals_the_live_profile() {
    let lab = lab!();
    let run = trace(&lab, &["--slowest", "3"], "varied");
    for (function, calls, getppids) in
        [("worker", 300, 600), ("recurse", 5, 5), ("after exec", 1, 13)]
    {
        run.report.assert_work(function, calls, getppids);
    }
    assert_replays_exactly(&lab, &run);
    assert_replays_exactly(&lab, &trace(&lab, &[], "short_threads"));
}

#[test]
fn pauses_resets_labels_and_allocations_replay_too() {
    let lab = lab!();
    let run = trace(&lab, &[], "controls");
    run.report.assert_work("pauses", 1, 2);
    assert_replays_exactly(&lab, &run);
}

#[test]
fn probed_functions_and_linked_regions_share_one_trace() {
    let lab = lab!();
    let run = trace(&lab, &["--probe", "probed_step"], "mixed");
    run.report.assert_work("probed_step", 2, 2);
    run.report.assert_work("linked inside", 2, 4);
    assert_replays_exactly(&lab, &run);
}

#[test]
fn probed_functions_are_traced() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--trace", "--probe", "step_*"]);
    let run = ktaud.launch(&workload("traced_unlinked", &[])).finish().success();
    run.report.assert_work("step_inner", 20, 40);
    assert_replays_exactly(&lab, &run);
}

#[test]
fn an_attached_process_is_traced() {
    let lab = lab!();
    let mut target = Process::serving(&workload("rounds", &["serve"]));
    let session = lab.ktaud(&["--trace"]).attach(&[target.pid()]);
    target.send("25");
    target.finish().success();
    let run = session.finish().success();
    run.report.assert_work("round", 1, 25);
    assert_replays_exactly(&lab, &run);
}

#[test]
fn a_hot_function_takes_under_12_bytes_an_event_and_every_call_is_accounted_for() {
    let lab = lab!();
    let run = trace(&lab, &[], "hot");
    run.report.assert_work("hot", 100_000, 10_000);
    replay(&run, &["-o", &lab.path("all")]).success();
    let replayed = Report::read(lab.path("all").as_ref());
    // A thread waits only so long for a daemon that gets no CPU.
    let (calls, dropped) =
        (replayed.function("hot").calls, run.report.losses["trace_events_dropped"]);
    assert!(calls <= 100_000 && calls + dropped >= 100_000, "{calls} calls, {dropped} dropped");
    assert!(fs::metadata(trace_file(&run)).unwrap().len() < 12 * (2 * calls + 10_000));
}

#[test]
fn a_trace_stops_at_its_limit_and_counts_what_it_drops() {
    let lab = lab!();
    let run = trace(&lab, &["--trace-limit", "200K"], "hot");
    run.report.assert_work("hot", 100_000, 10_000);
    assert_eq!(run.report.warnings_about("raise --trace-limit"), 1);
    assert!(fs::metadata(trace_file(&run)).unwrap().len() < 202 << 10);
    replay(&run, &["-o", &lab.path("start")]).success();
    let replayed = Report::read(lab.path("start").as_ref());
    let (calls, dropped) =
        (replayed.function("hot").calls, replayed.losses["trace_events_dropped"]);
    assert!(calls > 1000 && 2 * calls + dropped >= 200_000, "{calls} calls, {dropped} dropped");
}

#[test]
fn a_series_adds_up_and_a_window_clips() {
    const STEP_NS: u64 = 30_000_000;
    let lab = lab!();
    let run = trace(&lab, &[], "varied");
    replay(&run, &["--every", "30ms", "-o", &lab.path("series")]).success();
    let directories = fs::read_dir(lab.path("series")).unwrap().map(|entry| entry.unwrap().path());
    let series: Vec<Report> = directories.map(|directory| Report::read(&directory)).collect();
    assert!(series.iter().all(|part| part.losses["totals_inconsistent"] == 0));
    let mut threads = series.iter().flat_map(|part| &part.threads);
    assert!(threads.all(|thread| thread.more["cpu_ns"].is_null()), "it would be the whole run's");
    let naps: Vec<_> =
        series.iter().flat_map(|it| &it.threads).filter_map(|it| it.find("naps")).collect();
    assert!(naps.len() >= 4 && naps.iter().all(|part| part.total.wall_ns <= STEP_NS + 10_000));
    let whole = &run.report.function("naps").total;
    assert_eq!(naps.iter().map(|part| part.total.wall_ns).sum::<u64>(), whole.wall_ns);
    for group in ["SYSCALL", "SCHED"] {
        let parts = || naps.iter().map(|part| part.total.group(group));
        let sums = (parts().map(|it| it.calls).sum(), parts().map(|it| it.exclusive_ns).sum());
        assert_eq!(sums, (whole.group(group).calls, whole.group(group).exclusive_ns));
    }

    replay(&run, &["--from", "30ms", "--to", "60ms", "-o", &lab.path("window")]).success();
    let [window, second] = ["window", "series/00001"].map(|name| json(lab.path(name).as_ref()));
    assert_same(&second["threads"], &window["threads"], "threads");
}

#[test]
fn printing_shows_calls_up_to_a_limit() {
    let lab = lab!();
    let text = replay(&trace(&lab, &[], "varied"), &["--print", "--limit", "4"]).success().stdout;
    assert_eq!((text.matches("> worker").count(), text.matches("< worker").count()), (4, 4));
    for words in ["296 more calls of worker left out", "      > inner", "(left without a stop)"] {
        assert!(text.contains(words), "no {words:?} in\n{text}");
    }
}

#[test]
fn mistakes_are_explained() {
    let lab = lab!();
    lab.ktaud(&["--trace", "--on-fork", "include"]).assert_refuses(&["--on-fork include"]);
    let untraced = lab.launch(&workload("traced", &["after_exec"]));
    let (run, elsewhere) = (trace(&lab, &[], "after_exec"), lab.path("elsewhere"));
    let itself = run.output.display().to_string();
    for (run, options, words) in [
        (&untraced, &["--print"][..], "ktaud --trace"),
        (&run, &["--from", "2s", "--to", "1s", "-o", &elsewhere], "later than --from"),
        (&run, &["--from", "9h", "-o", &elsewhere], "earlier --from"),
        (&run, &["--overwrite", "-o", &itself], "holds the trace itself"),
    ] {
        let refusal = replay(run, options);
        assert_eq!(refusal.status, 1, "{refusal:#?}");
        refusal.assert_mentions(&[words]);
    }
}
