//! `cargo xtask bench`: builds and runs `tests/src/bin/bench`.

use anyhow::Result;

use crate::process::{Run, as_root, command};
use crate::programs::{PRODUCT, Profile};
use crate::{needs, setup};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    profile: Profile,
    /// For the benchmark itself: see `cargo xtask bench -- --help`
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    setup::install(&needs::BENCH)?;
    let targets = "--lib --bins --example bench_scopes --features ktau-tests/tracy";
    let built = options.profile.build(&format!("{PRODUCT} -p ktau-tests {targets}"))?;
    command(built.join("build-workloads")).run()?;
    as_root(built.join("bench"), &[]).args(&options.arguments).run()
}
