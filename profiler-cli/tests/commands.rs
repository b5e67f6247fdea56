//! `ktau` on output directories of invented figures.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use ktau_core::GroupSet;
use ktau_core::format::output::{self, Existing};
use ktau_core::model::losses::Loss;
use ktau_fixtures::{Fixture, KernelSpan, random_profile};
use serde_json::{Value, json};
use tempfile::TempDir;

fn command(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ktau"));
    command.current_dir(dir).env_remove("COLUMNS").args(arguments.split(' '));
    command
}

/// The exit status, and standard output followed by standard error.
fn ktau(dir: &TempDir, arguments: &str) -> (i32, String) {
    let output = command(dir.path(), arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn assert_says(dir: &TempDir, arguments: &str, status: i32, passage: &str) {
    let (found, text) = ktau(dir, arguments);
    assert!(found == status && text.contains(passage), "{arguments}: status {found}\n{text}");
}

/// Three ranks with a collector each, whose event tables differ. The last had no daemon.
fn job() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    output::prepare(dir.path(), "job", Existing::Refuse).unwrap();
    let (read, write) = (KernelSpan::syscall("read", 3, 600), KernelSpan::syscall("write", 1, 100));
    for (rank, spans) in
        [(2, vec![read.clone(), write.clone()]), (9, vec![write, read]), (10, vec![])]
    {
        let mut fixture = Fixture::new("job");
        fixture.profile.losses.add(Loss::CulpritsFolded, 1);
        if spans.is_empty() {
            fixture.profile.run.measured = GroupSet::NONE;
        }
        fixture
            .calls(&["main"], 1, 50, &[])
            .calls(&["main", "load"], 2, 1000, &spans)
            .end_thread(rank);
        output::write_record(dir.path(), &rank.to_string(), &fixture.profile).unwrap();
    }
    dir
}

#[test]
fn json_has_the_documented_form() {
    let report: Value = serde_json::from_str(&ktau(&job(), "report . --format json").1).unwrap();
    assert_eq!(
        (&report["format"], &report["losses"]),
        (&json!(1), &json!({ "culprits_folded": 3 }))
    );
    let threads = report["threads"].as_array().unwrap();
    assert_eq!(threads.iter().map(|thread| &thread["node"]).collect::<Vec<_>>(), [2, 9, 10]);

    let [main, load] = &threads[1]["functions"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        [&main["total"]["wall_ns"], &main["self"]["wall_ns"], &load["self"]["user_ns"]],
        [3450, 50, 2000]
    );
    assert_eq!(
        load["self"]["groups"]["KERNEL"],
        json!({ "calls": 8, "time_ns": 1400, "exclusive_ns": 1400 })
    );
    let read = json!({ "group": "SYSCALL", "name": "read", "calls": 6, "time_ns": 1200, "exclusive_ns": 1200 });
    assert_eq!(load["self"]["routines"][0], read);
    assert_eq!([&threads[1]["paths"][1]["parent"], &threads[1]["paths"][1]["function"]], [0, 1]);

    let unmeasured = &threads[2]["total"];
    assert_eq!(unmeasured["wall_ns"], 2050);
    assert!(unmeasured["user_ns"].is_null() && unmeasured["groups"]["SYSCALL"].is_null());
}

#[test]
fn threads_are_merged_chosen_or_shown_apart() {
    let dir = job();
    assert_says(&dir, "report .", 0, "kernel: not measured");
    assert_says(&dir, "report . --rank 2,9", 0, "12  2.40 us    2.40 us  34.8%  SYSCALL  read");
    assert_says(&dir, "report . --rank 3", 1, "no thread matches");
    assert_says(&dir, "report . --function lood", 1, "did you mean `load`?");
    assert_says(&dir, "report . --format csv --tree", 1, "text only");
    assert_says(&dir, "report . --by rank", 0, "3 ranks on 1 host");
    assert_eq!(ktau(&dir, "report . --by thread").1.matches("=== ").count(), 3);
    assert_says(&dir, "diff . . --rank 2", 0, "No function changed.");
}

#[test]
fn check_has_three_exit_statuses() {
    let dir = job();
    assert_says(&dir, "check . --rank 2 --function load --max syscalls/call=4", 0, "ok");
    assert_says(
        &dir,
        "check . --rank 2 --function load --max faults=0 --max syscalls=0",
        1,
        "read 6",
    );
    assert_says(&dir, "check . --function load --max syscalls=99", 2, "not measured");
    assert_says(&dir, "check . --function save --max calls=1", 2, "no function `save` ran");
    assert_says(&dir, "check missing --function load --max calls=1", 2, "missing does not exist");
    fs::write(dir.path().join("b.toml"), "[[budget]]\nfunction = 'load'\nmax.p98 = '1s'").unwrap();
    assert_says(&dir, "check . --budgets b.toml", 2, "b.toml:3: `p98` is not a metric");
}

#[test]
fn a_damaged_record_is_named_before_anything_is_written() {
    let dir = job();
    let path = output::record_paths(dir.path()).unwrap().pop().unwrap();
    fs::write(&path, &fs::read(&path).unwrap()[..40]).unwrap();
    let (status, text) = ktau(&dir, "report . --format json");
    assert!(
        status == 1 && text.starts_with("ktau: ") && text.contains("9.record: the record is cut"),
        "{text}"
    );
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let dir = job();
    for format in ["text", "json", "csv", "folded", "pprof"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut report = command(dir.path(), &format!("report . --format {format}"));
        assert!(
            report.stdout(writer).stderr(Stdio::null()).status().unwrap().success(),
            "{format}"
        );
        assert_says(&dir, &format!("report . --format {format} -o /dev/full"), 1, "No space left");
    }
}

#[test]
fn folded_stacks_hold_every_nanosecond_once() {
    for seed in 0..10 {
        let (dir, profile) = (tempfile::tempdir().unwrap(), random_profile(seed));
        output::write_record(dir.path(), "only", &profile).unwrap();
        let text = ktau(&dir, "report . --format folded").1;
        let stacks = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        let stacks: std::collections::HashMap<_, u64> =
            stacks.map(|(stack, ns)| (stack, ns.parse().unwrap())).collect();
        let wall_ns = profile.threads.iter().map(|thread| thread.tree.total().wall_ns());
        assert_eq!(stacks.values().sum::<u64>(), wall_ns.sum::<u64>());
    }
}

#[test]
fn the_name_of_the_output_file_chooses_the_format() {
    let dir = job();
    for (name, start) in
        [("a.JSON", &b"{"[..]), ("a.htm", b"<!"), ("a.pb.gz", b"\x1f\x8b"), ("a.txt", b"./app")]
    {
        assert_says(&dir, &format!("report . -o {name}"), 0, "");
        assert!(fs::read(dir.path().join(name)).unwrap().starts_with(start), "{name}");
    }
    assert_says(&dir, "report . -o a.pftrace", 1, "holds no trace");
    assert_says(&dir, "report a.pb.gz", 1, "a.pb.gz is no profile");
}

#[test]
fn a_picture_file_gets_a_warning() {
    assert_says(&job(), "report . -o flame.svg", 0, "draws no pictures");
}

#[test]
fn a_wrong_directory_is_answered_with_the_runs_nearby() {
    let dir = tempfile::tempdir().unwrap();
    assert_says(&dir, "report", 1, "make one with `sudo ktaud");
    output::prepare(&dir.path().join("prof"), "job", Existing::Refuse).unwrap();
    assert_says(&dir, "report", 1, "ktau-out does not exist; did you mean `prof`?");
    assert_says(&dir, "report .", 1, ". holds no profile; did you mean `./prof`?");
    assert_says(&dir, "report prof", 1, "once the run has ended");
    output::prepare(&dir.path().join("base"), "job", Existing::Refuse).unwrap();
    assert_says(&dir, "report porf", 1, "did you mean `prof` or `base`?");
    assert_says(&job(), "report", 1, "did you mean `.`?");
    assert_says(&job(), "report . -o .", 1, "needs no -o");
}

#[test]
fn one_tau_file_of_a_run_points_to_the_whole() {
    let dir = job();
    let text = "1 templated_functions_MULTI_TIME\n# Name Calls Subrs Excl Incl ProfileCalls\n\
                \"main\" 1 0 5 5 0 GROUP=\"x\"\n0 aggregates\n";
    fs::write(dir.path().join("profile.2.0.0"), text).unwrap();
    assert_says(&dir, "report profile.2.0.0", 0, "`ktau report .` shows the whole run");
}
