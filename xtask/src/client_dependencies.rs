//! Keeps the library light: whoever links it builds and trusts all that it depends on.

use anyhow::{Result, ensure};

use crate::process::{Run, cargo};

const ALLOWED: &[&str] = &[
    "ktau",
    "ktau-common",
    "ktau-core",
    "libc",
    // These run only in the compiler, for `#[ktau::profile]`.
    "ktau-macros",
    "proc-macro2",
    "quote",
    "syn",
    "unicode-ident",
];

pub fn check() -> Result<()> {
    let tree =
        cargo("tree --package ktau --all-features --edges normal,build --prefix none").read()?;
    for name in tree.lines().filter_map(|line| line.split(' ').next()) {
        ensure!(
            ALLOWED.contains(&name),
            "the ktau crate now depends on {name}: do without it, or allow it in {}",
            file!()
        );
    }
    Ok(())
}
