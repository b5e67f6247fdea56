//! The output directory, and the text report of a real run.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use ktau_tests::{Process, Report, built, lab, shell, workload};

fn profiles(directory: &Path) -> BTreeSet<String> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    names
        .map(|name| name.into_string().unwrap())
        .filter(|name| name.starts_with("profile."))
        .collect()
}

/// The calls, exclusive time and inclusive time in a row of a `profile.N.C.T`.
fn row(profile: &Path, name_ending: &str) -> Option<[f64; 3]> {
    let text = fs::read_to_string(profile).unwrap();
    let figures = text.lines().find_map(|line| {
        let (name, figures) = line.strip_prefix('"')?.split_once("\" ")?;
        name.trim_end().ends_with(name_ending).then_some(figures)
    })?;
    let figures: Vec<f64> = figures.split(' ').map_while(|word| word.parse().ok()).collect();
    Some([figures[0], figures[2], figures[3]])
}

#[test]
fn each_thread_has_a_profile_that_agrees_with_the_report() {
    let run = lab!().launch(&workload("family", &["threads"]));
    assert_eq!(
        profiles(&run.output),
        (0..5).map(|thread| format!("profile.0.0.{thread}")).collect()
    );
    let worker = run.report.thread_named("worker 3");
    let profile = run.output.join(format!("profile.0.0.{}", worker.thread));
    let [calls, exclusive_us, inclusive_us] = row(&profile, "=> work").unwrap();
    let cost = &worker.function("work").total;
    assert_eq!(calls, 1.0);
    assert!((exclusive_us - cost.user_ns.unwrap() as f64 / 1e3).abs() <= 1.0);
    assert!((inclusive_us - cost.wall_ns as f64 / 1e3).abs() <= 1.0);
    assert_eq!(row(&profile, "=> getppid").map(|[calls, ..]| calls > 0.0), Some(true));
}

#[test]
fn the_kprofile_layout_has_the_merged_profile_in_a_folder() {
    let lab = lab!();
    let run =
        lab.ktaud(&["--layout", "kprofile"]).launch(&workload("family", &["nested"])).finish();
    let [plain, merged] =
        ["profile.0.0.0", "Kprofile/profile.0.0.0"].map(|name| run.output.join(name));
    assert_eq!(row(&plain, "inner").map(|[calls, ..]| calls), Some(3.0));
    assert_eq!(row(&plain, "SYSCALL"), None);
    assert_eq!(row(&merged, "inner => SYSCALL").map(|[calls, ..]| calls), Some(60.0));
}

#[test]
fn a_directory_with_another_run_is_refused_unless_overwritten() {
    let lab = lab!();
    let ktaud = |options| lab.ktaud(options).output(lab.path("out"));
    let first = ktaud(&[]).launch(&workload("family", &["threads"])).finish().success();
    fs::write(first.output.join("notes.txt"), "mine").unwrap();
    ktaud(&[]).assert_refuses(&["--overwrite"]);
    assert_eq!(Report::read(&first.output).threads.len(), 5);

    let second =
        ktaud(&["--overwrite"]).launch(&workload("family", &["nested"])).finish().success();
    assert_eq!((second.report.threads.len(), profiles(&second.output).len()), (1, 1));
    assert_eq!(fs::read_to_string(second.output.join("notes.txt")).unwrap(), "mine");
}

#[test]
fn the_default_directory_moves_aside_and_profiledir_replaces_it() {
    let lab = lab!();
    let ktaud = |mode| {
        let mut command = Command::new(built("ktaud"));
        command
            .arg("--")
            .arg(ktau_tests::workload_path("family"))
            .arg(mode)
            .current_dir(lab.directory());
        command
    };
    Process::run(&ktaud("threads")).success();
    Process::run(&ktaud("nested")).success();
    Process::run(ktaud("grandchild").env("PROFILEDIR", "elsewhere")).success();
    let threads = |name| Report::read(&lab.directory().join(name)).threads.len();
    assert_eq!(["ktau-out.old", "ktau-out", "elsewhere"].map(threads), [5, 1, 3]);
}

#[test]
fn a_command_that_changes_directory_does_not_move_the_output() {
    let lab = lab!();
    let session = lab.ktaud(&[]).output("relative").launch(&shell("cd /"));
    session.process.finish().success();
    assert_eq!(Report::read(&lab.directory().join("relative")).threads.len(), 1);
}

#[test]
fn the_text_report_fits_a_terminal() {
    let lab = lab!();
    let run = lab.ktaud(&["--no-stacks"]).launch(&workload("groups", &["all"])).finish();
    let mut report = ktau_tests::ktau(&["report"]);
    let text = Process::run(report.arg(&run.output).env("COLUMNS", "120")).success().stdout;
    for expected in ["syscalls", "faults", "sleep", "SYSCALL", "SCHED", "blocked"] {
        assert!(text.contains(expected), "no {expected} in:\n{text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 120), "{text}");
}
