//! What cargo knows about packages.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::{Run, cargo};

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub authors: Vec<String>,
    pub description: Option<String>,
    pub license: Option<String>,
    /// Where it was fetched from. Those of the checkout have none.
    pub source: Option<String>,
    /// The registries that it may go to, if not to all.
    pub publish: Option<Vec<String>>,
    pub targets: Vec<Target>,
    manifest_path: PathBuf,
}

/// A crate of a package: its library, a program, a test, an example or its build script.
#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Vec<String>,
    pub src_path: PathBuf,
}

impl Package {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }
}

/// The packages that `cargo metadata` lists with these options.
pub fn packages(options: &str) -> Result<Vec<Package>> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let json = cargo(&format!("metadata --format-version 1 {options}")).read()?;
    Ok(serde_json::from_str::<Metadata>(&json).context("cannot read cargo's metadata")?.packages)
}

/// The names and versions that `cargo tree` lists with these options. Unlike the metadata, it
/// knows which features a selection of packages turns on.
pub fn tree(options: &str) -> Result<BTreeSet<(String, String)>> {
    let tree = cargo(&format!("tree --prefix none {options}")).read()?;
    let package = |line: &str| {
        let (name, rest) = line.split_once(" v")?;
        Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
    };
    Ok(tree.lines().filter_map(package).collect())
}
