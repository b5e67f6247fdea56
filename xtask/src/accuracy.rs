//! `cargo xtask accuracy`: builds and runs `tests/src/bin/accuracy`.

use anyhow::Result;

use crate::process::{Run, as_root, command};
use crate::programs::Profile;
use crate::{needs, servers, setup};

pub fn run(profile: &Profile) -> Result<()> {
    setup::install(&needs::TESTS)?;
    servers::unpack()?;
    let targets = "--lib --bins --example web_server";
    let built = profile.build(&format!("--workspace {targets}"))?;
    command(built.join("build-workloads")).arg("accuracy").run()?;
    as_root(built.join("accuracy"), &[("PATH", setup::path()?)]).run()
}
