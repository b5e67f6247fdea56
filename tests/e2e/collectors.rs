//! `ktaud`, `ktau run` and `ktau replay` are alike, and leave the command as it would be.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_NOBODY, NOBODY, Process, Report, Signal, built, defined_options, ktau, lab, shell, workload,
    workload_path, wrapped,
};

use crate::serve::{SOCKET, run_as};

/// The long options of a command.
fn flags(command: &mut Command) -> BTreeSet<String> {
    let help = Process::run(command.arg("--help")).success().stdout;
    let options = help.lines().flat_map(defined_options);
    options.filter(|option| option.starts_with("--")).map(Into::into).collect()
}

#[test]
fn ktau_run_takes_each_option_of_ktauds_or_says_why_not() {
    let (daemon, run) = (flags(&mut Command::new(built("ktaud"))), flags(&mut ktau(&["run"])));
    assert_eq!(Vec::from_iter(run.difference(&daemon)), ["--socket"]);
    for flag in daemon.difference(&run).filter(|it| !["--verbose", "--version"].contains(&&it[..]))
    {
        // This is refused with a reason only once the other has been understood.
        let refused = if flag == "--all" { "--pid=1" } else { "--all" };
        let answers = [&[flag.as_str()][..], &[flag, "1"]]
            .map(|option| Process::run(ktau(&["run"]).args(option).args([refused, "--", "true"])));
        assert!(answers.iter().any(|it| it.stderr.contains("sudo ktaud")), "{flag}: {answers:#?}");
    }
    let replay = flags(&mut ktau(&["replay"]));
    for flag in ["--output", "--overwrite", "--layout", "--slowest"] {
        assert!(replay.contains(flag) && run.contains(flag), "{flag}");
    }
}

/// The functions' counts, and the rows of the plain profile for TAU with their calls.
fn counts(directory: &str) -> BTreeSet<String> {
    let directory = Path::new(directory);
    assert!(directory.join("Kprofile/profile.0.0.0").exists());
    let report = Report::read(directory);
    let functions = report.threads.iter().flat_map(|thread| &thread.functions);
    let functions = functions
        .map(|it| format!("{} {} {} {}", it.name, it.calls, it.own.getppids(), it.slowest.len()));
    let tau = fs::read_to_string(directory.join("profile.0.0.0")).unwrap();
    let rows = tau.lines().filter_map(|line| {
        let (name, figures) = line.strip_prefix('"')?.split_once("\" ")?;
        Some(format!("{name}: {}", figures.split(' ').next()?))
    });
    functions.chain(rows).collect()
}

#[test]
fn one_workload_gives_all_three_the_same_profile() {
    let lab = lab!();
    let (_node, family) =
        (lab.serve(SOCKET, &[], &[]), lab.public(&workload("family", &["nested"])));
    let (options, depth) = (["--layout", "kprofile", "--slowest", "2"], "TAU_CALLPATH_DEPTH");
    let ktaud = lab.ktaud(&options).output(lab.path("ktaud")).env(depth, "2");
    ktaud.launch(&family).finish().success();
    let run_options = [&options[..], &["-o", "run"]].concat();
    Process::run(run_as(AS_NOBODY, &lab, &run_options, &family).env(depth, "2")).success();
    let traced = lab.ktaud(&["--trace"]).launch(&family).finish().success();
    let mut replay = ktau(&["replay", "-o", &lab.path("replay")]);
    Process::run(replay.arg(&traced.output).args(options).env(depth, "2")).success();

    let expected = counts(&lab.path("ktaud"));
    assert!(expected.contains("inner 3 60 2"), "{expected:#?}");
    assert_eq!(expected.iter().map(|row| row.matches("=>").count()).max(), Some(1));
    assert_eq!(counts(&lab.path("run")), expected);
    assert_eq!(counts(&lab.path("replay")), expected);
}

#[test]
fn the_command_inherits_all_that_it_would_alone() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let (launcher, show) = (workload_path("inherited"), workload("inherited", &["show"]));
    let ktaud = built("ktaud").display().to_string();
    let collectors = [
        wrapped(&[&ktaud, "--overwrite", "-o", &lab.path("ktaud"), "--"], &show),
        lab.ktau_run(SOCKET, &["--overwrite", "-o", "served"], &show),
        lab.ktau_run("absent", &["--overwrite", "-o", "alone"], &show),
    ];
    for setting in ["keep", "change"] {
        let shown = |command| {
            Process::run(&wrapped(&[launcher.to_str().unwrap(), setting], command)).success().stdout
        };
        let alone = shown(&show);
        let is_changed = alone.contains("ignores 13\n") && !alone.contains("descriptor 1\n");
        assert_eq!(is_changed, setting == "change", "{alone}");
        for collector in &collectors {
            assert_eq!(shown(collector), alone, "{collector:?}");
        }
    }
}

#[test]
fn a_reader_notices_when_the_command_closes_its_output() {
    let lab = lab!();
    let piped = ["sh", "-c", r#""$@" | { cat; echo closed; }"#, "sh"];
    let mut session = lab.ktaud(&[]).under(&piped).launch(&shell("exec >&-; read _"));
    session.process.await_stdout("closed");
    session.process.send("go");
    session.finish().success();
}

#[test]
fn the_service_logs_each_run_and_each_refusal_on_a_line_of_its_own() {
    let lab = lab!();
    let node = lab.serve(SOCKET, &[], &[]);
    Process::run(&run_as(AS_NOBODY, &lab, &["-o", "out"], &shell(":"))).success();
    let misspelt = ["--counter", "one\ntwo\x1b[2J"];
    assert_eq!(Process::run(&run_as(AS_NOBODY, &lab, &misspelt, &shell(":"))).status, 125);
    node.daemon.signal(Signal::TERM);
    let log = node.daemon.finish().success();
    let (begins, refused) =
        (format!("session 1 begins: user {NOBODY}"), format!("refused user {NOBODY}"));
    log.assert_mentions(&["loaded the eBPF", &begins, "session 1 ends", &refused]);
    assert!(log.stderr.lines().all(|line| line.starts_with("ktaud: ") && !line.contains('\x1b')));
}
