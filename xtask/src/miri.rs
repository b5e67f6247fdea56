//! Runs the tests of the engine and the shared buffers under Miri, which finds undefined behaviour.

use anyhow::Result;

use crate::process::{Run, command, step};

/// Miri exists for no other channel.
const TOOLCHAIN: &str = "nightly";
const COMPONENTS: [&str; 2] = ["miri", "rust-src"];
const TESTS: &str = "--package ktau-core --test soundness";

pub fn test(filters: &[String]) -> Result<()> {
    install()?;
    let mut miri = command("rustup");
    miri.args(["run", TOOLCHAIN, "cargo", "miri", "test"]).args(TESTS.split(' '));
    // It names the stable cargo, which started this task.
    miri.env_remove("CARGO").arg("--").args(filters).run()
}

/// Leaves a toolchain that is there at its version.
fn install() -> Result<()> {
    let rustup = |arguments: &str| {
        let mut rustup = command("rustup");
        rustup.args(arguments.split(' '));
        rustup
    };
    let toolchains = rustup("toolchain list").read()?;
    let name = format!("{TOOLCHAIN}-{}", std::env::consts::ARCH);
    if !toolchains.lines().any(|line| line.starts_with(&name)) {
        // With the components named, rustup picks the latest nightly that has them.
        let options = format!("--profile minimal --component {}", COMPONENTS.join(","));
        let mut install = rustup(&format!("toolchain install {TOOLCHAIN} {options}"));
        return step("install a nightly toolchain", || install.arg("--no-self-update").run());
    }
    let installed =
        rustup(&format!("component list --installed --toolchain {TOOLCHAIN}")).read()?;
    for component in COMPONENTS {
        if !installed.lines().any(|line| line.starts_with(component)) {
            let mut add = rustup(&format!("component add --toolchain {TOOLCHAIN} {component}"));
            step(&format!("install {component}"), || add.run())?;
        }
    }
    Ok(())
}
