//! The Python package.

mod every_function;
mod examples;
mod packages;
mod unharmed;

use std::fs;
use std::process::Command;
use std::sync::OnceLock;

use ktau_tests::{CHECKOUT, Lab, Process, built};

/// The oldest and the newest version, and those on either side of the change of hooks.
const VERSIONS: [&str; 4] = ["cpython-3.10", "cpython-3.11", "cpython-3.12", "cpython-3.14"];

/// Leaves the test, saying why, unless every one of [`VERSIONS`] is there.
macro_rules! require_versions {
    () => {
        for version in super::VERSIONS {
            let is_there = ktau_tests::is_installed(version);
            ktau_tests::require!(is_there, "{version} is not installed: xtask needs micromamba");
        }
    };
}
use require_versions;

fn backend() -> Command {
    let mut backend = Command::new("python3");
    backend.arg("-B").arg(format!("{CHECKOUT}/profiler-python/wheel_backend.py"));
    backend
}

/// Puts the wheel in the lab, and returns its path. All versions use this one.
fn wheel(lab: &Lab) -> String {
    static WHEEL: OnceLock<(String, Vec<u8>)> = OnceLock::new();
    let (name, content) = WHEEL.get_or_init(|| {
        let made = Process::run(backend().arg(lab.directory()).arg(built("libktau.so"))).success();
        let path = made.stdout.trim();
        (path.rsplit('/').next().unwrap().to_owned(), fs::read(path).unwrap())
    });
    fs::write(lab.path(name), content).unwrap();
    lab.path(name)
}

/// An interpreter that finds the wheel's package.
fn python(lab: &Lab, interpreter: &str) -> Command {
    if !lab.directory().join("site").exists() {
        let unpack = ["-m", "zipfile", "--extract", &wheel(lab), &lab.path("site")];
        Process::run(Command::new("python3").args(unpack)).success();
    }
    let mut python = Command::new(interpreter);
    python.env("PYTHONPATH", lab.path("site")).env("PYTHONPYCACHEPREFIX", lab.path("cache"));
    python
}

/// `words` are the interpreter's arguments. One that ends in `.py` is a workload.
fn command(lab: &Lab, interpreter: &str, words: &str) -> Command {
    let mut python = python(lab, interpreter);
    python.args(words.split(' ').map(|word| match word.ends_with(".py") {
        true => format!("{CHECKOUT}/tests/workloads/python/{word}"),
        false => word.to_owned(),
    }));
    python
}
