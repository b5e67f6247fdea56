//! Programs, libraries and daemons of the release work with those of this build.

use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_NOBODY, Build, Lab, Link, Process, Report, lab, require_programs, shell, wrapped,
};

use super::{assert_whole, program_of};

/// `ktau run` of `client`, by an ordinary user, through the service of `daemon`.
fn run_through(daemon: &Build, client: &Build, options: &[&str], lab: &Lab, program: &Command) {
    let node = lab.serve_of(daemon, "socket", &[], &[]);
    let ktau = lab.public(&Command::new(client.file("ktau")));
    let ktau = ktau.get_program().to_str().unwrap();
    let run = [AS_NOBODY, &[ktau, "run", "--socket", &node.socket, "-o", "out"], options, &["--"]];
    Process::run(&wrapped(&run.concat(), program)).success();
    assert_whole(&Report::read(Path::new(&lab.path("out"))));
}

#[test]
fn programs_with_the_released_library_are_launched_and_attached_to() {
    let (released, lab) = (released!(), lab!());
    for link in [Link::Static, Link::Shared] {
        for report in lab.launch_and_attach(program_of(&released, link, &lab).arg("serve")) {
            assert_whole(&report);
        }
    }
}

#[test]
fn the_released_library_stays_dormant_where_it_cannot_be_heard() {
    let (released, lab) = (released!(), lab!());
    let mut program = program_of(&released, Link::Static, &lab);
    let run = lab.ktaud(&["--groups", "SCHED"]).launch(program.arg("serve")).finish().success();
    // The program and its child.
    assert_eq!(run.report.warnings_about("too old to reach ktaud"), 2);
    assert!(run.report.threads_with("parse").is_empty());
}

#[test]
fn programs_with_the_released_library_are_traced_and_probed() {
    let (released, lab) = (released!(), lab!());
    let mut program = program_of(&released, Link::Static, &lab);
    program.arg("serve");
    let traced = lab.ktaud(&["--trace", "--slowest=2", "--counter=page-faults"]).launch(&program);
    let traced = traced.finish().success();
    assert_whole(&traced.report);
    let mut replay = ktau_tests::ktau(&["replay", "-o", &lab.path("replayed")]);
    Process::run(replay.arg(&traced.output)).success();
    Report::read(Path::new(&lab.path("replayed"))).assert_work("parse", 20, 60);

    let probed = lab.ktaud(&["--probe", "parse_request"]).launch(&program).finish().success();
    probed.report.assert_work("parse_request", 20, 0);
    probed.report.assert_work("parse", 20, 60);
}

#[test]
fn programs_with_the_released_library_are_profiled_without_root() {
    let (released, current) = (released!(), Build::current());
    for link in [Link::Static, Link::Shared] {
        let lab = lab!();
        // The user cannot reach the library where it was built.
        lab.public(&Command::new(released.file("libktau.so")));
        let mut program = program_of(&released, link, &lab);
        program.arg("serve").env("LD_LIBRARY_PATH", lab.directory());
        run_through(&current, &current, &[], &lab, &program);
    }
}

#[test]
fn a_program_that_was_linked_with_the_released_library_runs_with_this_one() {
    let (released, lab) = (released!(), lab!());
    let mut program = program_of(&released, Link::Shared, &lab);
    program.arg("serve").env("LD_LIBRARY_PATH", Build::current().folder());
    let listing = Process::run(wrapped(&[], &program).env("LD_TRACE_LOADED_OBJECTS", "1")).stdout;
    assert!(listing.contains(ktau_tests::built("libktau.so").to_str().unwrap()), "{listing}");
    assert_whole(&lab.launch(&program).report);
}

#[test]
fn the_released_daemon_profiles_a_program_with_this_library() {
    let (released, lab) = (released!(), lab!());
    let mut program = program_of(&Build::current(), Link::Static, &lab);
    assert_whole(
        &lab.ktaud_of(&released, &[]).launch(program.arg("serve")).finish().success().report,
    );
}

#[test]
fn the_service_and_its_client_may_be_of_different_releases() {
    let (released, current) = (released!(), Build::current());
    for (daemon, client) in [(&current, &released), (&released, &current)] {
        for options in [&[][..], &["--trace", "--slowest=2", "--counter=page-faults"]] {
            let lab = lab!();
            let mut program = program_of(&released, Link::Static, &lab);
            run_through(daemon, client, options, &lab, program.arg("serve"));
        }
    }
}

/// The functions of a program that profiles itself into a new directory, with their calls.
fn calls(lab: &Lab, command: &mut Command) -> Vec<(String, u64)> {
    let output = tempfile::tempdir_in(lab.directory()).unwrap();
    Process::run(command.env("PROFILEDIR", output.path()).current_dir(lab.directory())).success();
    let threads = Report::read(output.path()).threads.into_iter();
    let functions = threads.flat_map(|thread| thread.functions);
    let mut calls: Vec<_> = functions.map(|function| (function.name, function.calls)).collect();
    calls.sort();
    calls
}

#[test]
fn the_released_examples_count_alike_with_either_headers_and_library() {
    let (released, current, lab) = (released!(), Build::current(), Lab::default());
    require_programs!("c++", "gfortran");
    for compile in [
        "cc $examples/c/features.c",
        "cc $examples/tau/solver.c",
        "c++ $examples/cpp/stages.cpp",
        "gfortran $client/fortran/ktau.f90 $examples/fortran/heat.f90",
    ] {
        let [old, relinked, recompiled] =
            [(&released, &released), (&released, &current), (&current, &current)].map(
                |(headers, library)| {
                    let flags = "-pthread -I$client/include -L$LD_LIBRARY_PATH -lktau -o example";
                    let mut script = shell(&format!("{compile} {flags} && exec ./example"));
                    script.env("examples", released.source("profiler-client/examples"));
                    script.env("client", headers.source("profiler-client"));
                    calls(&lab, script.env("LD_LIBRARY_PATH", library.folder()))
                },
            );
        assert_ne!(old, [], "{compile}");
        assert_eq!([&relinked, &recompiled], [&old; 2], "{compile}");
    }
}

#[test]
fn the_released_python_example_counts_alike_with_either_package_and_library() {
    let (released, current, lab) = (released!(), Build::current(), Lab::default());
    require_programs!("python3");
    let [old, relinked, new] =
        [(&released, &released), (&released, &current), (&current, &current)].map(
            |(package, library)| {
                let mut python = Command::new("python3");
                python.arg("-B").arg(released.source("profiler-python/examples/regions.py"));
                python.env("PYTHONPATH", package.source("profiler-python"));
                calls(&lab, python.env("LD_LIBRARY_PATH", library.folder()))
            },
        );
    assert_ne!(old, []);
    assert_eq!([&relinked, &new], [&old; 2]);
}
