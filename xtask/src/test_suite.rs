//! Builds the end-to-end tests, and all that they run.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::architecture::Architecture;
use crate::paths;
use crate::process::{Run, cargo, command};

pub struct Suite {
    pub architecture: Architecture,
    /// The program with the tests.
    pub program: PathBuf,
    /// Where ktau's programs and libraries are.
    pub folder: PathBuf,
}

impl Suite {
    /// For this machine's kernel.
    pub fn build() -> Result<Self> {
        let program = build_tests(build_command().args(["--bins", "--examples"]))?;
        Ok(Self { architecture: Architecture::HOST, program, folder: paths::debug() })
    }

    pub fn build_for_guests(architecture: Architecture) -> Result<Self> {
        let mut build = build_command();
        build.args(["--profile", "guest", "--bin", "ktau", "--bin", "ktaud"]);
        let mut folder = paths::target();
        if architecture != Architecture::HOST {
            architecture.select(&mut build)?;
            folder.push(architecture.rust_target());
        }
        Ok(Self { architecture, program: build_tests(&mut build)?, folder: folder.join("guest") })
    }

    pub fn build_workloads(&self) -> Result<()> {
        let mut builder = command(paths::debug().join("build-workloads"));
        if self.folder != paths::debug() {
            cargo("build --workspace --bin build-workloads").run()?;
            builder.args(["--for", self.architecture.name()]).arg(&self.folder);
        }
        builder.run()
    }
}

/// Every build takes the whole workspace: other packages would mean other features, and a new build.
fn build_command() -> Command {
    cargo("build --workspace --lib --test e2e --message-format json-render-diagnostics")
}

/// Returns the program with the tests.
fn build_tests(build: &mut Command) -> Result<PathBuf> {
    let messages = build.read()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let suite = messages.find(|message| message["target"]["name"] == "e2e");
    let program = suite.as_ref().and_then(|message| message["executable"].as_str());
    Ok(program.context("cargo built no end-to-end tests")?.into())
}
