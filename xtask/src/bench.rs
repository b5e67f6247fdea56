//! `cargo xtask bench`: builds and runs `tests/src/bin/bench`.

use anyhow::Result;

use crate::process::{Run, as_root, command};
use crate::programs::Profile;
use crate::{needs, paths, pythons, revision, servers, setup};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    profile: Profile,
    /// Compare each cost with this commit's, instead of with the floors and the peers
    #[arg(long, value_name = "REVISION")]
    against: Option<String>,
    /// With --against, build that commit and stop
    #[arg(long, requires = "against")]
    prepare: bool,
    /// For the benchmark itself: see `cargo xtask bench -- --help`
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { profile, against, prepare, arguments } = options;
    if let (Some(revision), true) = (against, prepare) {
        return revision::build(revision, profile).map(drop);
    }
    setup::install(if against.is_some() { &needs::COMPARISON } else { &needs::BENCH })?;
    pythons::install()?;
    if against.is_none() {
        servers::unpack()?;
    }
    let peer = if against.is_some() { "" } else { "--features ktau-tests/tracy" };
    let targets = "--lib --bins --example bench_scopes";
    let built = profile.build(&format!("--workspace {targets} {peer}"))?;
    command(built.join("build-workloads")).run()?;
    let path = setup::path_with([pythons::programs()?, paths::postgres()?, paths::nginx()?])?;
    let mut bench = as_root(built.join("bench"), &[("PATH", path)]);
    if let Some(revision) = against {
        bench.arg("--against").arg(revision::build(revision, profile)?);
    }
    bench.args(arguments).run()
}
