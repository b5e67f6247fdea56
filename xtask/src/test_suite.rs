//! Builds the end-to-end tests, and all that they run.

use std::path::PathBuf;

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
    /// Every part takes the whole workspace: other packages would mean other features, and a new
    /// build.
    pub fn build(architecture: Architecture) -> Result<Self> {
        let mut build =
            cargo("build --workspace --lib --test e2e --message-format json-render-diagnostics");
        let mut folder = paths::debug();
        if architecture == Architecture::HOST {
            build.args(["--bins", "--examples"]);
        } else {
            architecture.select(build.args(["--bin", "ktau", "--bin", "ktaud"]))?;
            folder = paths::target().join(architecture.rust_target()).join("debug");
        }
        let messages = build.read()?;
        let mut messages =
            messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let suite = messages.find(|message| message["target"]["name"] == "e2e");
        let program = suite.as_ref().and_then(|message| message["executable"].as_str());
        let program = program.context("cargo built no end-to-end tests")?.into();
        Ok(Self { architecture, program, folder })
    }

    pub fn build_workloads(&self) -> Result<()> {
        let mut builder = command(paths::debug().join("build-workloads"));
        if self.architecture != Architecture::HOST {
            cargo("build --workspace --bin build-workloads").run()?;
            builder.args(["--cross", self.architecture.name()]).arg(&self.folder);
        }
        builder.run()
    }
}
