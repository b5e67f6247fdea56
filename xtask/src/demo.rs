//! `cargo xtask demo`: profiles `profiler-client/examples/demo.rs`, and prints the merged table.

use std::path::Path;

use anyhow::Result;

use crate::paths;
use crate::process::{Run, as_root, command};
use crate::programs::{PRODUCT, Profile};

pub fn run(profile: &Profile) -> Result<()> {
    show(&profile.build(&format!("{PRODUCT} --bins --example demo"))?)
}

/// Runs the demo with the programs in `built`.
pub fn show(built: &Path) -> Result<()> {
    let output = paths::target().join("demo");
    let mut ktaud = as_root(built.join("ktaud"), &[]);
    ktaud.args(["--overwrite", "--output"]).arg(&output);
    ktaud.arg("--").arg(built.join("examples/demo")).run()?;
    eprintln!();
    command(built.join("ktau")).arg("report").arg(&output).run()
}
