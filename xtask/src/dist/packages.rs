//! Packs a build as a .deb, an .rpm and a tarball, and this machine's as a wheel too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::tree::{self, Built};
use super::{build, deb, glibc, rpm};
use crate::architecture::Architecture;
use crate::process::{Run, command, step};
use crate::programs::VERSION;
use crate::{needs, setup, wheel};

pub struct Packages {
    /// Only Debian and its kin can make one.
    pub deb: Option<PathBuf>,
    rpm: PathBuf,
    tarball: PathBuf,
    wheel: Option<PathBuf>,
}

impl Packages {
    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.deb.iter().chain([&self.rpm, &self.tarball]).chain(&self.wheel)
    }
}

/// `native` has programs that run on this machine.
pub fn pack(built: &Built, native: &Path, folder: &Path, is_release: bool) -> Result<Packages> {
    setup::install(&needs::DIST)?;
    let architecture = built.architecture;
    step(&format!("pack for {}", architecture.name()), || {
        let scratch = TempDir::with_prefix("ktau-dist-")?;
        let name = format!("ktau-{VERSION}-{}-linux", architecture.name());
        let prefix = scratch.path().join(&name);
        tree::fill(&prefix, built, native)?;
        if is_release {
            build::ensure_anonymous(&tree::binaries(&prefix)?)?;
            glibc::ensure_old_enough(&tree::linked_files(&prefix)?)?;
        }
        fs::create_dir_all(folder)?;
        let level = if is_release { 9 } else { 1 };

        let tarball = folder.join(format!("{name}.tar.gz"));
        let mut tar = command("tar");
        tar.args(["--create", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
        tar.arg(format!("--use-compress-program=gzip -n -{level}"));
        tar.arg("--file").arg(&tarball).arg("--directory").arg(scratch.path()).arg(&name).run()?;

        let wheel = || wheel::make(folder, &prefix.join("lib/libktau.so"));
        let deb = || deb::make(&prefix, architecture, folder, level);
        Ok(Packages {
            deb: setup::is_debian().then(deb).transpose()?,
            rpm: rpm::make(&prefix, architecture, folder, level)?,
            tarball,
            wheel: (architecture == Architecture::HOST).then(wheel).transpose()?,
        })
    })
}
