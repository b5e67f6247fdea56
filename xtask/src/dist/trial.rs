//! Installs ktau in each way that the manual shows, and uses it as a stranger would.
//! `tests/installed/try.sh` does what takes root, in namespaces that leave this machine as it is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::crates;
use super::packages::Packages;
use super::tree::{PROGRAMS, install};
use crate::paths;
use crate::process::{Run, as_root, cargo, step};

/// The programs in `tests/installed` call getppid this often in their region `work`.
const GETPPIDS: u64 = 25;

/// Tries the packages that were made of `built`, and a Rust program with the packaged crates.
pub fn run(packages: &Packages, built: &Path) -> Result<()> {
    // Where they were made, those of an older version may lie beside them.
    let folder = copies(packages.all())?;
    let folder = folder.path();
    if packages.deb.is_some() {
        step("try the .deb", || profile("deb", &[folder]))?;
    }
    step("try the .rpm", || profile("rpm", &[folder]))?;
    step("try the tarball", || profile("tarball", &[folder]))?;
    step("try the tarball under another prefix", || profile("elsewhere", &[folder]))?;
    step("try the wheel", || profile("wheel", &[folder]))?;
    step("try the library's crates", || {
        let workspace = TempDir::with_prefix("ktau-crates-")?;
        crates::ensure_complete(&crates::unpack(workspace.path())?, built)?;
        profile("rust", &[folder, &build(workspace.path(), "--package work")?.join("work")])
    })
}

/// Builds the programs as `cargo install` does, and tries them. That takes minutes.
pub fn build_programs() -> Result<()> {
    let workspace = TempDir::with_prefix("ktau-crates-")?;
    let work = step("build every crate from its package", || {
        crates::unpack(workspace.path())?;
        let built = build(workspace.path(), "--workspace")?;
        let programs = copies(PROGRAMS.map(|program| built.join(program)))?;
        profile("built", &[programs.path(), &built.join("work")])?;
        Ok(built.join("work"))
    })?;
    step("install the last commit with cargo", || {
        let root = TempDir::with_prefix("ktau-installed-")?;
        let mut repository = OsString::from("file://");
        repository.push(paths::checkout());
        let mut cargo = cargo("install --quiet --locked --debug ktaud ktau-cli --git");
        cargo.arg(repository).arg("--root").arg(root.path());
        cargo.env("CARGO_TARGET_DIR", build_directory()).current_dir(root.path()).run()?;
        profile("built", &[&root.path().join("bin"), &work])
    })
}

/// Apart from the usual one, whose programs these would replace.
fn build_directory() -> PathBuf {
    paths::target().join("trial")
}

/// Returns the folder that has the results.
fn build(workspace: &Path, selection: &str) -> Result<PathBuf> {
    let mut build = cargo(&format!("build --quiet {selection}"));
    build.env("CARGO_TARGET_DIR", build_directory()).current_dir(workspace).run()?;
    Ok(build_directory().join("debug"))
}

/// A folder with nothing but `files`.
fn copies(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<TempDir> {
    let folder = TempDir::with_prefix("ktau-trial-")?;
    install(folder.path(), files)?;
    Ok(folder)
}

/// Has the script install ktau in one `way` and profile a program, and checks its system calls.
fn profile(way: &str, arguments: &[&Path]) -> Result<()> {
    let mut script = as_root("tests/apart.sh", &[]);
    let report = script.args(["tests/installed/try.sh", way]).args(arguments).read()?;
    let report: Value = serde_json::from_str(&report).context("the script printed no report")?;
    let work = named(&report["threads"][0]["functions"], "work")?;
    let calls = &named(&work["total"]["routines"], "getppid")?["calls"];
    ensure!(calls == GETPPIDS, "the profile has {calls} calls of getppid, not {GETPPIDS}");
    Ok(())
}

fn named<'a>(list: &'a Value, name: &str) -> Result<&'a Value> {
    let found = list.as_array().into_iter().flatten().find(|item| item["name"] == name);
    found.with_context(|| format!("the profile has no `{name}`"))
}
