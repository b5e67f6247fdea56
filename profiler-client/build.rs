//! Gives the shared library its SONAME. The preloaded libraries have links to this file.

use std::env;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

/// Changes only if a program that was linked with an earlier library could no longer run.
const ABI_VERSION: u32 = 0;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    println!("cargo::rustc-env=OPT_LEVEL={}", variable("OPT_LEVEL"));
    let is_fetched = env::var_os("CARGO_HOME")
        .is_some_and(|home| Path::new(&variable("CARGO_MANIFEST_DIR")).starts_with(home));
    // In these builds nobody links the shared library, and the directory is another project's.
    if is_fetched || env::var_os("CARGO_FEATURE_DISABLED").is_some() {
        return Ok(());
    }

    let file = format!("lib{}.so", variable("CARGO_PKG_NAME").replace('-', "_"));
    let soname = format!("{file}.{ABI_VERSION}");
    // Not `rustc-link-arg-cdylib`, which cargo also applies to the libraries of dependent crates.
    println!("cargo::rustc-link-arg=-Wl,-soname,{soname}");

    // The loader looks for the SONAME, and cargo writes only `file`. OUT_DIR is
    // `PROFILE/build/PACKAGE/out`.
    let out = variable("OUT_DIR");
    let Some(build) = Path::new(&out).ancestors().find(|folder| folder.ends_with("build")) else {
        return Ok(());
    };
    match symlink(file, build.with_file_name(soname)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}
