//! Installs the packages in a temporary directory, and uses them as a stranger would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::tree::{BINARIES, UNIT};
use super::{Packages, crates};
use crate::paths;
use crate::process::{Run, as_root, cargo, command, step};

/// What an installation has besides its binaries, and no program of the trial would miss.
const EXTRAS: &[&str] = &[
    UNIT,
    "include/TAU.h",
    "include/ktau.f90",
    "lib/cmake/ktau/ktau-config.cmake",
    "share/bash-completion/completions/ktau.bash",
    "share/doc/ktau/LICENSE-MIT",
    "share/fish/vendor_completions.d/ktaud.fish",
    "share/man/man1/ktau-report.1.gz",
    "share/man/man1/ktau.1.gz",
    "share/man/man1/ktaud-serve.1.gz",
    "share/man/man1/ktaud.1.gz",
];

/// The programs in `tests/installed` call getppid this often in their region `work`.
const GETPPIDS: u64 = 25;

pub fn run(packages: &Packages, built: &Path) -> Result<()> {
    let scratch = TempDir::with_prefix("ktau-trial-")?;
    let scratch = scratch.path();
    command("cp").args(["--recursive", "tests/installed/."]).arg(scratch).run()?;
    let prefix = scratch.join("local");
    step("try the tarball", || {
        fs::create_dir(&prefix)?;
        let mut tar = command("tar");
        tar.args(["--extract", "--strip-components=1", "--file"]).arg(&packages.tarball);
        tar.current_dir(&prefix).run()?;
        try_installation(&prefix, scratch)
    })?;
    if let Some(deb) = &packages.deb {
        step("try the .deb", || {
            command("dpkg-deb").arg("--extract").arg(deb).arg(scratch).run()?;
            let unit = fs::read_to_string(scratch.join("usr").join(UNIT))?;
            ensure!(unit.contains("\nExecStart=/usr/bin/ktaud "), "the unit starts another ktaud");
            try_installation(&scratch.join("usr"), scratch)
        })?;
    }
    step("try the wheel", || {
        let site = scratch.join("site");
        command("python3").args(["-m", "zipfile", "-e"]).arg(&packages.wheel).arg(&site).run()?;
        let mut python = command("env");
        python.arg(format!("PYTHONPATH={}", site.display()));
        profile(&prefix, python.args(["python3", "-B"]).arg(scratch.join("work.py")))
    })?;
    step("try the crates", || profile(&prefix, &command(rust_program(scratch, built)?)))
}

fn try_installation(prefix: &Path, scratch: &Path) -> Result<()> {
    for file in BINARIES.iter().chain(EXTRAS) {
        ensure!(prefix.join(file).is_file(), "{file} is missing");
    }
    let script = r#"cc work.c -o work $(pkg-config --cflags --libs ktau) -Wl,-rpath,"$1/lib""#;
    let mut compile = command("sh");
    compile.args(["-c", script, "sh"]).arg(prefix).current_dir(scratch);
    compile.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")).run()?;
    profile(prefix, &command(scratch.join("work")))?;
    // With no daemon and no MPI, this shows only that ktau finds its wrappers.
    let mut run = command(prefix.join("bin/ktau"));
    run.args(["run", "--mpi", "--", "printenv", "LD_PRELOAD"]).current_dir(scratch);
    let preloaded = run.env("KTAU_SOCKET", scratch.join("no-daemon")).output()?;
    let wrappers = prefix.join("lib/libktau_mpi.so").canonicalize()?;
    let printed = String::from_utf8_lossy(&preloaded.stdout);
    ensure!(Path::new(printed.trim()) == wrappers, "--mpi preloads no wrappers: {preloaded:?}");
    Ok(())
}

/// Builds a program whose `ktau` comes from the packaged crates.
fn rust_program(scratch: &Path, built: &Path) -> Result<PathBuf> {
    let packaged = crates::unpack(scratch)?;
    crates::ensure_complete(&packaged, built)?;
    let project = scratch.join("rust");
    fs::copy(paths::checkout().join("Cargo.lock"), project.join("Cargo.lock"))?;
    let mut build = cargo("build --quiet --offline --target-dir target");
    let needed = ["ktau", "ktau-common", "ktau-core", "ktau-macros"];
    for packaged in packaged.iter().filter(|packaged| needed.contains(&&*packaged.name)) {
        let (name, path) = (&packaged.name, &packaged.unpacked);
        build.arg("--config").arg(format!("patch.crates-io.{name}.path={path:?}"));
    }
    build.current_dir(&project).run()?;
    Ok(project.join("target/debug/work"))
}

/// Profiles `program` with the ktaud under `prefix`, and checks the count of its system calls.
fn profile(prefix: &Path, program: &Command) -> Result<()> {
    let output = TempDir::with_prefix("ktau-profile-")?;
    let mut ktaud = as_root(prefix.join("bin/ktaud"), &[]);
    // cargo has put the checkout's own libktau.so on this path.
    ktaud.env_remove("LD_LIBRARY_PATH");
    ktaud.arg("--output").arg(output.path()).arg("--").arg(program.get_program());
    let ended = ktaud.args(program.get_args()).current_dir(prefix).output()?;
    ensure!(ended.status.success(), "ktaud failed: {}", String::from_utf8_lossy(&ended.stderr));

    let mut report = command(prefix.join("bin/ktau"));
    report.args(["report", "--format", "json"]).arg(output.path());
    let report: Value = serde_json::from_str(&report.read()?)?;
    let work = named(&report["threads"][0]["functions"], "work")?;
    let calls = &named(&work["total"]["routines"], "getppid")?["calls"];
    ensure!(calls == GETPPIDS, "the profile has {calls} calls of getppid, not {GETPPIDS}");
    Ok(())
}

fn named<'a>(list: &'a Value, name: &str) -> Result<&'a Value> {
    let found = list.as_array().into_iter().flatten().find(|item| item["name"] == name);
    found.with_context(|| format!("the profile has no `{name}`"))
}
