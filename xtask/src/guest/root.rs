//! The root file system of a guest: busybox, ktau, the tests, and what those need.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::system::System;
use crate::process::{Run, command};
use crate::test_suite::Suite;
use crate::{conda, paths};

/// What `cargo build` gives the guests, besides the tests and the compiled workloads.
const BUILT: &[&str] = &["ktaud", "ktau", "libktau.so", "libktau.so.0"];
/// Programs that tests use in the guests, where busybox has none or a lesser one.
const BORROWED: &[&str] = &["setpriv", "strace", "systemctl", "unshare"];
const SYSTEMD: &str = "lib/systemd/systemd";

/// Makes an archive in `folder` that runs `suite` once with each of `batches` as its arguments.
pub fn pack(folder: &Path, suite: &Suite, batches: &[String]) -> Result<PathBuf> {
    let root = folder.join("root");
    let system = System::of(suite.architecture)?;
    let mut programs = vec![(suite.program.clone(), PathBuf::from("ktau/e2e"))];
    programs
        .extend(BUILT.iter().map(|name| (suite.folder.join(name), Path::new("ktau").join(name))));
    for workload in fs::read_dir(suite.folder.join("workloads"))? {
        let workload = workload?;
        programs.push((workload.path(), Path::new("ktau/workloads").join(workload.file_name())));
    }
    for name in BORROWED {
        programs.push((system.program(name)?, Path::new("usr/local/bin").join(name)));
    }
    programs.push((system.file(SYSTEMD.as_ref()), SYSTEMD.into()));
    for unit in paths::UNITS.map(|unit| paths::checkout().join(unit)) {
        let place = Path::new("etc/systemd/system").join(unit.file_name().unwrap_or_default());
        fs::copy(unit, prepared(&root, &place)?)?;
    }
    for (program, place) in &programs {
        command(suite.architecture.tool("objcopy"))
            .arg("--strip-debug")
            .arg(program)
            .arg(prepared(&root, place)?)
            .run()?;
    }
    for library in system.libraries(programs.into_iter().map(|(program, _)| program).collect())? {
        fs::copy(system.file(&library), prepared(&root, &library)?)?;
    }
    let mut go = command(newest_go()?);
    go.env("CGO_ENABLED", "0");
    go.env("GOARCH", suite.architecture.debian_name()).args(["build", "-ldflags=-s -w", "-o"]);
    go.arg(root.join("ktau/workloads/frames_go")).arg("tests/workloads/frames.go").run()?;
    fs::copy(system.busybox()?, prepared(&root, Path::new("bin/busybox"))?)?;
    fs::write(root.join("batches"), batches.join("\n") + "\n")?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;

    let archive = "find . | cpio --create --quiet --format=newc --owner=0:0 > ../root.cpio";
    command("sh").args(["-c", archive]).current_dir(&root).run()?;
    Ok(folder.join("root.cpio"))
}

/// `place` inside `root`, with its folder made.
fn prepared(root: &Path, place: &Path) -> Result<PathBuf> {
    let path = root.join(place);
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(path)
}

/// On aarch64, Debian's Go drops the frame pointer where it switches stacks.
fn newest_go() -> Result<PathBuf> {
    let prefix = paths::tools()?.join("go");
    if !prefix.exists() {
        conda::install(&prefix, &["go-nocgo"])?;
    }
    Ok(prefix.join("bin/go"))
}
