//! Keeps the library light: whoever links it builds and trusts all that it depends on.

use anyhow::{Result, ensure};

use crate::metadata;

const ALLOWED: &[&str] = &[
    "bitflags",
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
    for (name, _) in metadata::tree("--package ktau --all-features --edges normal,build")? {
        ensure!(
            ALLOWED.contains(&name.as_str()),
            "the ktau crate now depends on {name}: do without it, or allow it in {}",
            file!()
        );
    }
    Ok(())
}
