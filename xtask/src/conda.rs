//! Packages from conda-forge, for what Debian lacks.

use std::path::Path;

use anyhow::Result;

use crate::process::{Run, command, step};

/// Makes an environment of these packages.
pub fn install(prefix: &Path, packages: &[&str]) -> Result<()> {
    let mut create = command("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
    create.arg("--prefix").arg(prefix).args(packages);
    step(&format!("install {}", packages.join(" ")), || create.run())
}
