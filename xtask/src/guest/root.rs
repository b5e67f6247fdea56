//! The root file system of a guest: busybox, ktau, the tests, and what those need.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::debian;
use crate::process::{Run, command};
use crate::{paths, setup};

/// What `cargo build` gives the guests, besides the tests and the compiled workloads.
const BUILT: &[&str] = &["ktaud", "ktau", "libktau.so"];
/// Programs of this machine that tests use in the guests, where busybox has none or a lesser one.
const BORROWED: &[&str] = &["setpriv", "strace", "unshare"];

/// Makes an archive in `folder` that runs `suite` once with each of `batches` as its arguments.
pub fn pack(folder: &Path, suite: &Path, batches: &[String]) -> Result<PathBuf> {
    let root = folder.join("root");
    let mut programs = vec![(suite.to_owned(), PathBuf::from("ktau/e2e"))];
    programs
        .extend(BUILT.iter().map(|name| (paths::debug().join(name), Path::new("ktau").join(name))));
    for workload in fs::read_dir(paths::debug().join("workloads"))? {
        let workload = workload?;
        programs.push((workload.path(), Path::new("ktau/workloads").join(workload.file_name())));
    }
    for name in BORROWED {
        programs.push((find_program(name)?, Path::new("usr/local/bin").join(name)));
    }
    for (program, place) in &programs {
        command("objcopy").arg("--strip-debug").arg(program).arg(prepared(&root, place)?).run()?;
    }
    for library in libraries(programs.iter().map(|(program, _)| program))? {
        fs::copy(&library, prepared(&root, library.strip_prefix("/")?)?)?;
    }
    fs::copy(debian::busybox()?, prepared(&root, Path::new("bin/busybox"))?)?;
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

fn find_program(name: &str) -> Result<PathBuf> {
    let path = setup::path()?;
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.with_context(|| format!("{name} is not installed"))
}

/// The system's shared libraries that `programs` load, the loader among them.
fn libraries<'a>(programs: impl Iterator<Item = &'a PathBuf>) -> Result<BTreeSet<PathBuf>> {
    // It fails for static programs, which need nothing.
    let listing = command("ldd").args(programs).output().context("cannot start ldd")?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let words =
        listing.lines().filter(|line| line.starts_with('\t')).flat_map(str::split_whitespace);
    let paths = words.filter(|word| word.starts_with('/')).map(PathBuf::from);
    Ok(paths.filter(|path| !path.ends_with("libktau.so")).collect())
}
