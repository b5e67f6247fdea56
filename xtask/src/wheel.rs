//! `cargo xtask wheel`: builds the Python wheel, with the library inside.

use anyhow::Result;

use crate::paths;
use crate::process::{Run, command};
use crate::programs::Profile;

pub fn run(profile: &Profile) -> Result<()> {
    let library = profile.build("-p ktau")?.join("libktau.so");
    let mut backend = command("python3");
    backend.arg("profiler-python/wheel_backend.py");
    backend.arg(paths::target().join("wheels")).arg(library).run()
}
