//! Each way of getting the package.

use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, Process, built, lab, require_programs};

use super::{VERSIONS, backend, require_versions, wheel};
use crate::library::by_itself;

const PROGRAM: &str = "import ktau\nwith ktau.region('work'): pass";

/// Installs `package` into a new virtual environment, and returns its interpreter.
fn install(lab: &Lab, version: &str, package: &str) -> Command {
    let environment = lab.path("venv");
    let create = ["-m", "venv", "--clear", "--without-pip", &environment];
    Process::run(Command::new(version).args(create)).success();
    let python = format!("{environment}/bin/python");
    // This search path has a compiler, and keeps cargo out.
    let mut pip = Command::new("sh");
    pip.args(["-c", r#"python=$(command -v "$0"); PATH=/usr/bin:/bin exec "$python" "$@""#]);
    pip.arg(VERSIONS[3]);
    pip.args([
        "-m",
        "pip",
        "--python",
        &python,
        "install",
        "--no-index",
        "--no-cache-dir",
        package,
    ]);
    Process::run(&pip).success();
    Command::new(python)
}

#[track_caller]
fn assert_records(lab: &Lab, python: &mut Command) {
    assert_eq!(by_itself(lab, python.args(["-c", PROGRAM])).1.function("work").calls, 1);
}

fn with_installed_library(python: &mut Command) -> &mut Command {
    python.env("LD_LIBRARY_PATH", built("libktau.so").parent().unwrap())
}

#[test]
fn the_wheel_has_all_that_it_needs_and_the_version_of_the_crates() {
    require_versions!();
    let lab = lab!();
    assert!(wheel(&lab).contains(concat!("/ktau-", env!("CARGO_PKG_VERSION"), "-cp310-abi3-")));
    for version in [VERSIONS[0], VERSIONS[3]] {
        assert_records(&lab, install(&lab, version, &wheel(&lab)).env_remove("LD_LIBRARY_PATH"));
    }
}

#[test]
fn a_copy_of_the_folder_works_in_place_and_installs() {
    require_versions!();
    let lab = lab!();
    let (folder, copy) = (format!("{CHECKOUT}/profiler-python"), lab.path("copy"));
    Process::run(Command::new("cp").args(["-r", &folder, &copy])).success();
    let mut in_place = Command::new(VERSIONS[3]);
    assert_records(&lab, with_installed_library(in_place.env("PYTHONPATH", &copy)));
    // The module that the newest version has compiled serves the oldest.
    let mut in_place = Command::new(VERSIONS[0]);
    in_place.env("PYTHONPATH", &copy).env("CC", "false");
    assert_records(&lab, with_installed_library(&mut in_place));
    assert_records(&lab, with_installed_library(&mut install(&lab, VERSIONS[0], &copy)));
}

/// A release build of the library takes minutes, so cargo only finds its sources here.
#[test]
fn the_source_package_installs_and_has_the_crates() {
    require_versions!();
    require_programs!("cargo");
    let lab = lab!();
    let package = Process::run(backend().arg("--source").arg(lab.directory())).success().stdout;
    assert_records(&lab, with_installed_library(&mut install(&lab, VERSIONS[3], package.trim())));
    let unpack = ["--strip-components=1", "-xf", package.trim()];
    Process::run(Command::new("tar").args(unpack).current_dir(lab.directory())).success();
    let mut cargo = Command::new("cargo");
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(lab.path("rust"));
    assert!(Process::run(&cargo).success().stdout.contains("rust/profiler-client/src/lib.rs"));
}
