//! Builds ktau for the tasks that run it.

use std::path::PathBuf;

use anyhow::Result;

use crate::paths;
use crate::process::{Run, cargo, step};

/// The packages that give `ktaud`, `ktau`, `libktau` and `libktau_mpi`, as arguments for cargo.
pub const PRODUCT: &str = "-p ktaud -p ktau-cli -p ktau -p ktau-mpi";

/// For tasks whose figures mean something only in an optimised build.
#[derive(clap::Args)]
pub struct Profile {
    /// Use a debug build, which is ready sooner and adds more overhead
    #[arg(long)]
    debug: bool,
}

impl Profile {
    pub const DEBUG: Self = Self { debug: true };

    /// Runs `cargo build` with `selection`, and returns the folder that has the results.
    pub fn build(&self, selection: &str) -> Result<PathBuf> {
        let (flag, folder) = if self.debug { ("", "debug") } else { ("--release", "release") };
        step("build", || cargo(&format!("build {flag} {selection}")).run())?;
        Ok(paths::target().join(folder))
    }
}
