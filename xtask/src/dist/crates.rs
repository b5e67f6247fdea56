//! The crates as they are published.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::VERSION;
use crate::paths;
use crate::process::{Run, cargo, command};

/// Where cargo lists the files that it read for each product.
const INPUT_LISTS: [&str; 4] = ["ktau.d", "ktaud.d", "libktau.d", "libktau_mpi.d"];

pub struct Crate {
    pub name: String,
    pub unpacked: PathBuf,
    source: PathBuf,
}

/// Packages every published crate, and builds each from its package.
pub fn package() -> Command {
    cargo("package --quiet --workspace --exclude xtask --exclude ktau-tests --allow-dirty")
}

/// Packages every published crate without building it, and unpacks it in `folder`.
pub fn unpack(folder: &Path) -> Result<Vec<Crate>> {
    package().arg("--no-verify").arg("--target-dir").arg(folder).run()?;
    let metadata = cargo("metadata --no-deps --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    published.map(|package| unpack_one(package, folder)).collect()
}

fn unpack_one(package: &Value, folder: &Path) -> Result<Crate> {
    let name = package["name"].as_str().context("a package has no name")?;
    let field = |key| package[key].as_str().with_context(|| format!("give {name} a `{key}`"));
    for key in ["description", "license", "readme"] {
        field(key)?;
    }
    let archive = format!("package/{name}-{VERSION}.crate");
    command("tar").args(["--extract", "--gzip", "--file", &archive]).current_dir(folder).run()?;
    let unpacked = folder.join(format!("{name}-{VERSION}"));
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        ensure!(unpacked.join(file).is_file(), "the package of {name} lacks {file}");
    }
    let source = Path::new(field("manifest_path")?).with_file_name("");
    Ok(Crate { name: name.to_owned(), unpacked, source })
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
