//! The options, and what cannot be instrumented.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_NOBODY, Finished, Process, Report, built, ktau, lab, require_programs, shell, workload,
    workload_path, wrapped,
};

use super::{assert_calls_are_as_counted, instrumenting};

#[test]
fn an_ordinary_user_needs_no_daemon_and_gets_the_kernel_from_one() {
    let lab = lab!();
    for library in ["libktau.so", "libktau_instrument.so"] {
        fs::copy(built(library), lab.path(library)).unwrap();
    }
    let command = lab.public(&workload("instrumented", &["flow"]));
    let before = fs::read(command.get_program()).unwrap();
    let run = |output: &str| {
        let ktau = lab.ktau_run("socket", &["--instrument", "*", "-o", output], &command);
        let stdout = Process::run(&wrapped(AS_NOBODY, &ktau)).success().stdout;
        let report = Report::read(Path::new(&lab.path(output)));
        assert_calls_are_as_counted(&stdout, &report);
        report
    };
    assert_eq!(run("alone").function("work").total.user_ns, None);
    let _node = lab.serve("socket", &[], &[]);
    run("served").assert_work("work", 1, 3);
    assert_eq!(fs::read(command.get_program()).unwrap(), before);
}

#[test]
fn the_list_gives_a_verdict_for_each_function() {
    let program = workload_path("instrumented_shapes");
    let list = |mut command: Command, options: &[&str]| {
        Process::run(command.args(options).arg("--").arg(&program)).success().stdout
    };
    let listing = list(ktau(&["run"]), &["--list", "*"]);
    let verdict = |name: &str| {
        let line = listing.lines().find(|line| line.split('\t').next() == Some(name));
        line.unwrap().rsplit('\t').next().unwrap()
    };
    assert_eq!(verdict("small_window"), "instrumented");
    assert!(verdict("no_room").starts_with("refused: there is no room"));
    assert!(verdict("_start").starts_with("not needed"));
    for command in [ktau(&["run"]), Command::new(built("ktaud"))] {
        assert_eq!(list(command, &["--instrument", "*", "--list"]), listing);
    }
}

#[track_caller]
fn assert_refused(outcome: &Finished, words: &[&str]) {
    assert_eq!((outcome.status, &*outcome.stdout), (125, ""), "{}", outcome.stderr);
    outcome.assert_mentions(words);
}

#[test]
fn a_program_that_cannot_be_instrumented_is_not_started() {
    let lab = lab!();
    require_programs!("go");
    let refuses = |pattern: &str, command: &Command, words: &[&str]| {
        let ktaud = instrumenting(&lab, &[pattern]).for_nobody();
        assert_refused(&ktaud.launch(command).process.finish(), words);
    };
    refuses("*", &workload("static", &[]), &["statically", "--probe"]);
    let setuid = lab.public(&workload("instrumented", &["flow"]));
    fs::set_permissions(setuid.get_program(), fs::Permissions::from_mode(0o4755)).unwrap();
    refuses("*", &setuid, &["setuid", "--probe"]);
    refuses("*", Command::new("go").arg("version"), &["Go program", "stacks"]);
    refuses("recurze", &workload("instrumented", &["flow"]), &["no function", "recurse"]);
    refuses("no_room", &workload("instrumented_shapes", &["shapes"]), &["nothing", "no room"]);
    let attaching = lab.ktaud(&["--instrument", "*", "--pid", &std::process::id().to_string()]);
    assert_refused(&attaching.start().process.finish(), &["after `--`", "--probe"]);
}

#[test]
fn a_script_passes_the_patterns_on_and_one_that_finds_nothing_is_named() {
    let lab = lab!();
    let script = shell(&format!("{} flow; true", workload_path("instrumented").display()));
    let run = instrumenting(&lab, &["work", "libnone:*"]).launch(&script).finish().success();
    run.report.assert_work("work", 1, 3);
    run.ktaud.assert_mentions(&["libnone:* matches nothing"]);
    assert!(!run.ktaud.stderr.contains("\"work\""), "{}", run.ktaud.stderr);
}

#[test]
fn a_process_that_cannot_reach_ktau_runs_unpatched_and_says_so() {
    let lab = lab!();
    let command = wrapped(&["unshare", "--net"], &workload("instrumented", &["until_woken"]));
    let run = instrumenting(&lab, &["work"]).launch(&command).finish().success();
    assert!(run.report.threads_with("work").is_empty());
    run.ktaud.assert_mentions(&["cannot reach ktau"]);
}
