//! A release build that holds no path of the machine that made it, and runs on an old glibc.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::glibc;
use crate::architecture::Architecture;
use crate::process::{Run, cargo};
use crate::programs::PRODUCT;
use crate::{paths, setup};

/// Returns the folder that has the results.
pub fn release(architecture: Architecture) -> Result<PathBuf> {
    let remap = |(from, to): (PathBuf, _)| format!("--remap-path-prefix={}={to}", from.display());
    let flags = [local_folders()?.map(remap), glibc::flags(architecture)?].concat().join("\x1f");
    let mut cargo = cargo(&format!("build --release --locked {PRODUCT}"));
    architecture.select(&mut cargo)?;
    cargo.env("CARGO_TARGET_DIR", directory()).env("CARGO_ENCODED_RUSTFLAGS", flags).run()?;
    Ok(directory().join(architecture.rust_target()).join("release"))
}

/// Fails if one of the binaries names a folder of this machine.
pub fn ensure_anonymous(binaries: &[PathBuf]) -> Result<()> {
    for binary in binaries {
        let (content, binary) = (fs::read(binary)?, binary.display());
        let text = String::from_utf8_lossy(&content);
        for folder in local_folders()?.map(|it| it.0).into_iter().chain([paths::tools()?]) {
            // A checkout called `/src` or `/ktau` is part of many an innocent path.
            let start = if folder == paths::checkout() { "profiler-" } else { "" };
            let path = folder.join(start).display().to_string();
            ensure!(!text.contains(&path), "{binary} names {path}: remap that path");
        }
    }
    Ok(())
}

/// Apart from the usual one, in which other flags would have everything built anew.
fn directory() -> PathBuf {
    paths::target().join("remapped")
}

/// Where sources lie, and what the binaries call each place. The last that matches counts.
fn local_folders() -> Result<[(PathBuf, &'static str); 4]> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo"))).context("set CARGO_HOME")?;
    Ok([
        (paths::checkout().to_owned(), "."),
        (directory(), "target"),
        (home.join("registry"), "registry"),
        (setup::sysroot()?.join("lib/rustlib"), "rustlib"),
    ])
}
