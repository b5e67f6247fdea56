//! Builds ktau for the tasks that run it.

use std::path::PathBuf;

use anyhow::Result;

use crate::paths;
use crate::process::{Run, cargo, step};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The packages that give `ktaud`, `ktau`, `libktau` and the wrappers, as arguments for cargo.
pub const PRODUCT: &str =
    "-p ktaud -p ktau-cli -p ktau -p ktau-instrument -p ktau-kokkos -p ktau-mpi -p ktau-openmp";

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
        step("build", || cargo(&format!("build {} {selection}", self.flag())).run())?;
        Ok(paths::target().join(self.folder()))
    }

    pub fn flag(&self) -> &'static str {
        if self.debug { "" } else { "--release" }
    }

    pub fn folder(&self) -> &'static str {
        if self.debug { "debug" } else { "release" }
    }
}
