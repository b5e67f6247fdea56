//! `cargo xtask accuracy`: builds and runs `tests/src/bin/accuracy.rs`.

use anyhow::Result;

use crate::process::{Run, as_root, command};
use crate::programs::{PRODUCT, Profile};

pub fn run(profile: &Profile) -> Result<()> {
    let built = profile.build(&format!("{PRODUCT} -p ktau-tests"))?;
    command(built.join("build-workloads")).arg("accuracy").run()?;
    as_root(built.join("accuracy"), &[]).run()
}
