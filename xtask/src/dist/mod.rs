//! `cargo xtask dist`: makes a .deb, an .rpm and a tarball for each architecture, and the Python
//! wheel for this machine's, in `target/dist`.

mod build;
mod crates;
mod deb;
mod glibc;
mod packages;
mod rpm;
mod tree;
mod trial;

use anyhow::Result;
use tempfile::TempDir;

use self::packages::pack;
use self::tree::Built;
use crate::architecture::Architecture;
use crate::paths;
use crate::process::step;
use crate::programs::{PRODUCT, Profile};

#[derive(clap::Args)]
pub struct Options {
    /// Pack only this machine's debug build, which is no good for a release: it is slow, and names this machine
    #[arg(long)]
    debug: bool,
    /// Also install ktau in each way that the manual shows, and profile programs with it. This
    /// machine stays as it is
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let (folder, is_release) = (paths::target().join("dist"), !options.debug);
    let native = if is_release {
        release(Architecture::HOST)?
    } else {
        Built { architecture: Architecture::HOST, folder: Profile::DEBUG.build(PRODUCT)? }
    };
    let mut packages = vec![pack(&native, &native.folder, &folder, is_release)?];
    for other in Architecture::ALL.into_iter().filter(|&it| is_release && it != Architecture::HOST)
    {
        packages.push(pack(&release(other)?, &native.folder, &folder, is_release)?);
    }
    if options.check {
        trial::run(&packages[0], &native.folder)?;
        trial::build_programs()?;
    }
    for package in packages.iter().flat_map(|packages| packages.all()) {
        println!("{}", package.display());
    }
    Ok(())
}

/// Packs the debug build as it lies, and tries the packages out.
pub fn test() -> Result<()> {
    let folder = TempDir::with_prefix("ktau-packages-")?;
    let built = Built { architecture: Architecture::HOST, folder: paths::debug() };
    trial::run(&pack(&built, &built.folder, folder.path(), false)?, &built.folder)
}

fn release(architecture: Architecture) -> Result<Built> {
    let folder =
        step(&format!("build for {}", architecture.name()), || build::release(architecture))?;
    Ok(Built { architecture, folder })
}
