//! `cargo xtask wheel`: builds the Python wheel, with the library inside, and the source package.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Run, command};
use crate::programs::Profile;
use crate::{needs, notices, paths, setup};

const BACKEND: &str = "profiler-python/wheel_backend.py";

pub fn run(profile: &Profile) -> Result<()> {
    setup::install(&needs::WHEEL)?;
    let library = profile.build("-p ktau")?.join("libktau.so");
    let folder = paths::target().join("wheels");
    println!("{}", make(&folder, &library)?.display());
    command("python3").args([BACKEND, "--source"]).arg(folder).run()
}

/// Makes a wheel with this `library` in `folder`, and returns its path.
pub fn make(folder: &Path, library: &Path) -> Result<PathBuf> {
    let scratch = TempDir::with_prefix("ktau-wheel-")?;
    let notices = scratch.path().join(notices::FILE);
    fs::write(&notices, notices::of_library()?)?;
    let mut backend = command("python3");
    backend.arg(BACKEND).args([folder, library, &notices]);
    Ok(backend.read()?.into())
}
