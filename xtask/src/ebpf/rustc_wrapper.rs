//! This program in the role of cargo's `RUSTC_WRAPPER`, which makes the object independent of
//! where it is built.
//!
//! Flags alone cannot do that: cargo derives `-C metadata`, and with it every symbol's hash, from
//! the absolute path of a dependency that lies outside the workspace, as `profiler-common` does.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

pub const TARGET: &str = "bpfel-unknown-none";
const REQUEST: &str = "XTASK_WRAPS_RUSTC";

/// Makes `cargo` compile through this wrapper.
pub fn install(cargo: &mut Command) -> Result<()> {
    cargo.env("RUSTC_WRAPPER", env::current_exe()?).env(REQUEST, "1");
    Ok(())
}

/// Whether cargo started this process as its wrapper.
pub fn is_requested() -> bool {
    env::var_os(REQUEST).is_some()
}

/// Becomes rustc, with the package's name and version in place of its location.
pub fn run() -> Result<()> {
    let mut arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let for_bpf = arguments.iter().any(|argument| argument == TARGET);
    let described = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION", "CARGO_MANIFEST_DIR"].map(env::var);
    if for_bpf && let [Ok(name), Ok(version), Ok(folder)] = described {
        let is_metadata = |argument: &&mut OsString| {
            argument.to_str().is_some_and(|text| text.starts_with("metadata="))
        };
        for argument in arguments.iter_mut().filter(is_metadata) {
            *argument = format!("metadata={name}-{version}").into();
        }
        // The last prefix that matches wins, and the folder may lie inside the working directory.
        arguments.push(format!("--remap-path-prefix={}=.", env::current_dir()?.display()).into());
        arguments.push(format!("--remap-path-prefix={folder}={name}").into());
    }
    let (rustc, arguments) = arguments.split_first().context("cargo named no compiler")?;
    Err(Command::new(rustc).args(arguments).exec()).context("cannot start rustc")
}
