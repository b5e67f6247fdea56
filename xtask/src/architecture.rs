//! The machines that ktau is built for, and the tools that build for another than this one.

use std::process::Command;

use anyhow::Result;

use crate::needs::{self, Needs};
use crate::setup;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Architecture {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// As Rust, the kernel and RPM call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    /// A program of GCC or binutils, such as `strip`.
    pub fn tool(self, name: &str) -> String {
        match self {
            Self::HOST => name.to_owned(),
            _ => format!("{}-linux-gnu-{name}", self.name()),
        }
    }

    /// Has `cargo` build for this machine, into a folder named after the Rust target. Installs what
    /// that takes.
    pub fn select(self, cargo: &mut Command) -> Result<()> {
        let target = self.rust_target();
        if self != Self::HOST {
            setup::install(self.cross_compilers())?;
            setup::rust_target(&target)?;
        }
        let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
        cargo.args(["--target", &target]).env(linker, self.tool("gcc"));
        Ok(())
    }

    fn cross_compilers(self) -> &'static Needs {
        match self {
            Self::X86_64 => &needs::FOR_X86_64,
            Self::Aarch64 => &needs::FOR_AARCH64,
        }
    }
}
