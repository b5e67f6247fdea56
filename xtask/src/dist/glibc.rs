//! Links a release against an old glibc, and reads from the binaries which one they need.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::architecture::Architecture;
use crate::process::{Run, command};
use crate::{conda, paths};

/// That of RHEL 8 and Debian 10.
const OLDEST: &str = "2.28";

/// Flags for rustc that have the linker take [`OLDEST`] in place of this machine's.
pub fn flags(architecture: Architecture) -> Result<[String; 4]> {
    let root = sysroot(architecture)?;
    let root = root.display();
    Ok([
        format!("-Clink-arg=--sysroot={root}"),
        // For the start-up code, and for the libraries.
        format!("-Clink-arg=-B{root}/usr/lib64"),
        format!("-Lnative={root}/usr/lib64"),
        // The compiler's libgcc_s asks for a newer one, but the target has a libgcc_s of its own.
        "-Clink-arg=-Wl,--allow-shlib-undefined".to_owned(),
    ])
}

fn sysroot(architecture: Architecture) -> Result<PathBuf> {
    let name = architecture.name();
    let prefix = paths::tools()?.join(format!("glibc-{OLDEST}-{name}"));
    let root = prefix.join(format!("{name}-conda-linux-gnu/sysroot"));
    if !root.exists() {
        let package = format!("sysroot_linux-{}={OLDEST}", name.trim_start_matches("x86_"));
        conda::install(&prefix, &[&package])
            .with_context(|| format!("it takes micromamba to fetch glibc {OLDEST}"))?;
    }
    Ok(root)
}

/// The newest version of glibc that any of the binaries asks for.
pub fn needed_by(binaries: &[PathBuf]) -> Result<String> {
    let versions = binaries.iter().map(|binary| needed_by_one(binary));
    let versions = versions.collect::<Result<Vec<_>>>()?;
    versions.into_iter().max_by_key(|version| numbers(version)).context("there are no binaries")
}

pub fn ensure_old_enough(binaries: &[PathBuf]) -> Result<()> {
    for binary in binaries {
        let (version, name) = (needed_by_one(binary)?, binary.display());
        ensure!(numbers(&version) <= numbers(OLDEST), "{name} needs glibc {version}, not {OLDEST}");
    }
    Ok(())
}

fn needed_by_one(binary: &Path) -> Result<String> {
    let listing = command("readelf").args(["--version-info", "--wide"]).arg(binary).read()?;
    newest_in(&listing).with_context(|| format!("{} names no version of glibc", binary.display()))
}

fn newest_in(listing: &str) -> Option<String> {
    let versions = listing.split("Name: GLIBC_").skip(1).filter_map(|it| it.split(' ').next());
    versions.max_by_key(|version| numbers(version)).map(str::to_owned)
}

/// What has no number, such as `ABI_DT_RELR`, counts as newer than all.
fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|part| part.parse().unwrap_or(u32::MAX)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let listing = "Name: GLIBC_2.3.4  Flags\nName: GLIBC_2.29  Flags\nName: GCC_4.2.0  Flags";
        assert_eq!(newest_in(listing).as_deref(), Some("2.29"));
        assert!(["2.29", "ABI_DT_RELR"].iter().all(|newer| numbers(newer) > numbers(OLDEST)));
    }
}
