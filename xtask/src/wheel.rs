//! `cargo xtask wheel`: builds the Python wheel, with the library inside.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::paths;
use crate::process::{Run, command};
use crate::programs::Profile;

pub fn run(profile: &Profile) -> Result<()> {
    let library = profile.build("-p ktau")?.join("libktau.so");
    println!("{}", make(&paths::target().join("wheels"), &library)?.display());
    Ok(())
}

/// Makes a wheel with this `library` in `folder`, and returns its path.
pub fn make(folder: &Path, library: &Path) -> Result<PathBuf> {
    let mut backend = command("python3");
    Ok(backend.arg("profiler-python/wheel_backend.py").arg(folder).arg(library).read()?.into())
}
