//! The crates as they are published.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::metadata::{self, Package};
use crate::paths;
use crate::process::{Run, cargo, command};
use crate::programs::VERSION;

/// Where cargo lists the files that it read for each product.
const INPUT_LISTS: [&str; 7] = [
    "ktau.d",
    "ktaud.d",
    "libktau.d",
    "libktau_instrument.d",
    "libktau_kokkos.d",
    "libktau_mpi.d",
    "libktau_openmp.d",
];

pub struct Crate {
    name: String,
    unpacked: PathBuf,
    source: PathBuf,
}

/// Packages every published crate, and unpacks it in `folder`. That becomes a workspace, in which
/// the crates and the program of `tests/installed/rust` find each other as in a registry.
pub fn unpack(folder: &Path) -> Result<Vec<Crate>> {
    let mut published = metadata::packages("--no-deps")?;
    published.retain(|package| package.publish.is_none());
    let mut package = cargo("package --quiet --allow-dirty --no-verify");
    package.args(published.iter().flat_map(|package| ["--package", &package.name]));
    package.arg("--target-dir").arg(folder).run()?;
    let crates = published.iter().map(|package| unpack_one(package, folder));
    let crates = crates.collect::<Result<Vec<_>>>()?;

    command("cp").args(["--recursive", "tests/installed/rust", "Cargo.lock"]).arg(folder).run()?;
    let mut manifest = include_str!("workspace.toml").to_owned();
    for Crate { name, .. } in &crates {
        manifest += &format!("{name}.path = \"{name}-{VERSION}\"\n");
    }
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(crates)
}

fn unpack_one(package: &Package, folder: &Path) -> Result<Crate> {
    let name = &package.name;
    let is_described = package.description.is_some() && package.license.is_some();
    ensure!(is_described, "give {name} a `description` and a `license`");
    let archive = format!("package/{name}-{VERSION}.crate");
    // Cargo packs every file with one date, by which it would take a changed crate for built.
    let mut tar = command("tar");
    tar.args(["--extract", "--touch", "--gzip", "--file", &archive]).current_dir(folder).run()?;
    let unpacked = folder.join(format!("{name}-{VERSION}"));
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        ensure!(unpacked.join(file).is_file(), "the package of {name} lacks {file}");
    }
    Ok(Crate { name: name.clone(), unpacked, source: package.folder().to_owned() })
}

/// Fails unless the packages hold every file that the build in `built` has read.
pub fn ensure_complete(crates: &[Crate], built: &Path) -> Result<()> {
    for list in INPUT_LISTS.map(|name| built.join(name)) {
        let rule = fs::read_to_string(&list).with_context(|| list.display().to_string())?;
        // A rule for make, in which a backslash keeps a space.
        let rule = rule.replace("\\ ", "\0");
        let inputs = rule.split_whitespace().skip(1).map(|path| path.replace('\0', " "));
        // The daemon's build script only watches what it finds beside its crate.
        for input in inputs.filter(|path| !path.contains("/../")) {
            let input = paths::checkout().join(input);
            let holds = |packaged: &Crate| {
                let inside = input.strip_prefix(&packaged.source);
                inside.is_ok_and(|inside| packaged.unpacked.join(inside).exists())
            };
            ensure!(crates.iter().any(holds), "no package holds {}", input.display());
        }
    }
    Ok(())
}
