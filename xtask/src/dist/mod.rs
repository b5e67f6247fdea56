//! `cargo xtask dist`: makes a .deb, a tarball and the Python wheel in `target/dist`.

mod build;
mod crates;
mod deb;
mod tree;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Run, command, step};
use crate::programs::{PRODUCT, Profile};
use crate::{needs, paths, setup, wheel};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Pack the debug build, which is no good for a release: it is slow, and names this machine
    #[arg(long)]
    debug: bool,
    /// Also install ktau in each way that the manual shows, and profile programs with it. This
    /// machine stays as it is
    #[arg(long)]
    check: bool,
}

struct Packages {
    /// Only Debian and its kin can make one.
    deb: Option<PathBuf>,
    tarball: PathBuf,
    wheel: PathBuf,
}

impl Packages {
    fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.deb.iter().chain([&self.tarball, &self.wheel])
    }
}

pub fn run(options: &Options) -> Result<()> {
    let built =
        if options.debug { Profile::DEBUG.build(PRODUCT)? } else { step("build", build::release)? };
    let packages = pack(&built, &paths::target().join("dist"), !options.debug)?;
    if options.check {
        trial::run(&packages, &built)?;
        trial::build_programs()?;
    }
    for package in packages.all() {
        println!("{}", package.display());
    }
    Ok(())
}

/// Packs the debug build as it lies, and tries the packages out.
pub fn test() -> Result<()> {
    let folder = TempDir::with_prefix("ktau-packages-")?;
    trial::run(&pack(&paths::debug(), folder.path(), false)?, &paths::debug())
}

fn pack(built: &Path, folder: &Path, is_release: bool) -> Result<Packages> {
    setup::install(&needs::DIST)?;
    step("pack", || {
        let scratch = TempDir::with_prefix("ktau-dist-")?;
        let name = format!("ktau-{VERSION}-{}-linux", std::env::consts::ARCH);
        let prefix = scratch.path().join(&name);
        tree::fill(&prefix, built)?;
        if is_release {
            build::ensure_anonymous(&prefix)?;
        }
        fs::create_dir_all(folder)?;
        let level = if is_release { 9 } else { 1 };

        let tarball = folder.join(format!("{name}.tar.gz"));
        let mut tar = command("tar");
        tar.args(["--create", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
        tar.arg(format!("--use-compress-program=gzip -n -{level}"));
        tar.arg("--file").arg(&tarball).arg("--directory").arg(scratch.path()).arg(&name).run()?;

        let wheel = wheel::make(folder, &prefix.join("lib/libktau.so"))?;
        let deb = setup::is_debian().then(|| deb::make(&prefix, folder, level)).transpose()?;
        Ok(Packages { deb, tarball, wheel })
    })
}
