//! A program does the same with ktau as without.

use std::fs;
use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, Process, Report, lab};

use super::{VERSIONS, command, require_versions};

/// Returns the profile.
#[track_caller]
fn assert_same(lab: &Lab, plain: &Command, profiled: &mut Command) -> Report {
    let own = lab.directory().join("own");
    let _ = fs::remove_dir_all(&own);
    let [plain_end, profiled_end] = [plain, profiled.env("PROFILEDIR", &own)].map(Process::run);
    assert_eq!(profiled_end.stderr, plain_end.stderr, "{profiled:?}");
    assert_eq!(profiled_end.stdout, plain_end.stdout, "{profiled:?}");
    assert_eq!(profiled_end.status, plain_end.status, "{profiled:?}");
    Report::read(&own)
}

#[test]
fn a_decorated_function_looks_and_acts_as_the_function_does() {
    require_versions!();
    let lab = lab!();
    for version in VERSIONS {
        let plain = command(&lab, version, "decorators.py plain");
        assert!(Process::run(&plain).success().stdout.ends_with("[6]\n"));
        let report = assert_same(&lab, &plain, &mut command(&lab, version, "decorators.py marked"));
        let calls = |name| report.function(name).calls;
        let methods = ["outer_class", "inner_class", "outer_static", "inner_static"];
        assert_eq!(methods.map(|name| report.function(&format!("Job.{name}")).calls), [2; 4]);
        assert_eq!(["Job.once", "Pair", "Point", "generator"].map(calls), [1, 1, 2, 4]);
        assert_eq!(report.function("fails").more["errors"], 1);
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn a_script_starts_and_ends_as_it_does_in_a_plain_run() {
    require_versions!();
    let lab = lab!();
    for version in VERSIONS {
        for ending in ["well", "status", "message", "interrupt", "hook", "error"] {
            let words = format!("surroundings.py {ending} --builtins");
            let mut profiled = command(&lab, version, &format!("-m ktau {words}"));
            let report = assert_same(&lab, &command(&lab, version, &words), &mut profiled);
            assert_eq!(report.function("end").calls, 1);
        }
    }
}

#[test]
fn so_does_a_module_or_a_folder() {
    require_versions!();
    let lab = lab!();
    fs::create_dir(lab.path("app")).unwrap();
    let source = format!("{CHECKOUT}/tests/workloads/python/surroundings.py");
    fs::copy(source, lab.path("app/__main__.py")).unwrap();
    // The standard library has a module of this name.
    fs::write(lab.path("token.py"), "print('the folder has its own')").unwrap();
    for version in [VERSIONS[0], VERSIONS[3]] {
        for words in ["-m app well", "-m app interrupt", "-m app error", "app error", "-m absent"] {
            let [plain, mut profiled] = ["", "-m ktau "].map(|launcher| {
                let mut command = command(&lab, version, &format!("{launcher}{words}"));
                command.current_dir(lab.directory());
                command
            });
            assert_same(&lab, &plain, &mut profiled);
        }
    }
}

#[test]
fn an_exception_at_any_instant_leaves_the_stack_right() {
    require_versions!();
    let lab = lab!();
    for version in VERSIONS {
        let run = lab.launch(&command(&lab, version, "-m ktau interrupted.py"));
        assert_eq!(run.ktaud.stdout, "caught\n");
        assert_eq!(run.report.function("spin").own.getppids(), 1000, "{version}");
        assert_eq!(run.report.function("spin").total.getppids(), 1000, "{version}");
        run.report.assert_work("marked after", 1, 1);
        assert_eq!(run.report.function("after").total.getppids(), 1);
        for loss in ["hook_calls_missed", "calls_without_stop", "stops_without_start"] {
            assert_eq!(run.report.losses[loss], 0, "{loss} in {version}");
        }
    }
}
