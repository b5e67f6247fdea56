//! Installs the versions of CPython that the tests run, from conda-forge.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;

use crate::process::command;
use crate::{conda, paths};

const VERSIONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];

/// The folder that has a link to each interpreter, such as `cpython-3.9`.
pub fn programs() -> Result<PathBuf> {
    Ok(paths::tools()?.join("cpython"))
}

/// Without micromamba nothing is installed, and the tests say what they lack.
pub fn install() -> Result<()> {
    let folder = programs()?;
    for version in VERSIONS {
        let (link, prefix) = (folder.join(format!("cpython-{version}")), folder.join(version));
        if link.exists() {
            continue;
        }
        if command("micromamba").arg("--version").output().is_err() {
            eprintln!("note: install micromamba to run the tests of each version of Python");
            break;
        }
        conda::install(&prefix, &[&format!("python={version}"), "greenlet", "pip"])?;
        symlink(prefix.join("bin/python"), link)?;
    }
    Ok(())
}
