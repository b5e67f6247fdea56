//! Where the checkout, its build products and the installed tools are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The systemd units, in the checkout.
pub const UNITS: [&str; 3] =
    ["dist/ktaud.service", "dist/ktaud-history.service", "dist/ktau-export.service"];

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    // SANITY: this crate is a folder of the workspace.
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the checkout")
}

/// Cargo's build directory.
pub fn target() -> PathBuf {
    checkout().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Where cargo leaves a debug build.
pub fn debug() -> PathBuf {
    target().join("debug")
}

/// Where tools are installed. It outlives `cargo clean`, and checkouts share it.
pub fn tools() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("nowhere to install tools: set HOME or XDG_CACHE_HOME")?.join("ktau"))
}

/// The folder of `initdb`, `postgres` and `pgbench`, once they are unpacked.
pub fn postgres() -> Result<PathBuf> {
    Ok(tools()?.join("postgresql/bin"))
}

/// The folder of `nginx`, once it is unpacked.
pub fn nginx() -> Result<PathBuf> {
    Ok(tools()?.join("nginx/programs"))
}

/// The folder of `prometheus` and `promtool`, once they are unpacked.
pub fn prometheus() -> Result<PathBuf> {
    Ok(tools()?.join("prometheus/programs"))
}
