//! Where the programs and libraries of a guest come from: this machine, or Debian's for arm64.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{arm64, debian};
use crate::architecture::Architecture;
use crate::process::{Run, command};
use crate::setup;

/// Where programs and libraries lie in Debian's packages.
const FOLDERS: [&str; 7] = [
    "bin",
    "usr/bin",
    "lib",
    "lib/aarch64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib/aarch64-linux-gnu/systemd",
    "usr/lib",
];

pub enum System {
    Host,
    /// With the folder that stands for its root.
    Arm64(PathBuf),
}

impl System {
    pub fn of(architecture: Architecture) -> Result<Self> {
        Ok(match architecture {
            Architecture::X86_64 => Self::Host,
            Architecture::Aarch64 => Self::Arm64(arm64::system()?),
        })
    }

    pub fn busybox(&self) -> Result<PathBuf> {
        match self {
            Self::Host => debian::busybox(),
            Self::Arm64(_) => self.program("busybox"),
        }
    }

    /// The file that the system has at `place`, a path from its root.
    pub fn file(&self, place: &Path) -> PathBuf {
        match self {
            Self::Host => Path::new("/").join(place),
            Self::Arm64(root) => root.join(place),
        }
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let found = match self {
            Self::Host => env::split_paths(&setup::path()?)
                .map(|folder| folder.join(name))
                .find(|file| file.is_file()),
            Self::Arm64(_) => self.place_of(name).map(|place| self.file(&place)),
        };
        found.with_context(|| format!("{name} is not installed"))
    }

    /// The places of the shared libraries that `programs` load, the loader among them.
    pub fn libraries(&self, programs: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        match self {
            Self::Host => loaded_here(&programs),
            Self::Arm64(_) => self.needed_by(programs),
        }
    }

    fn place_of(&self, name: &str) -> Option<PathBuf> {
        let mut places = FOLDERS.iter().map(|folder| Path::new(folder).join(name));
        places.find(|place| self.file(place).is_file())
    }

    /// Another machine's loader cannot be asked.
    fn needed_by(&self, mut files: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let mut places = BTreeSet::new();
        while !files.is_empty() {
            let listing = command("readelf").arg("--dynamic").args(files.drain(..)).read()?;
            let needed = listing.lines().filter(|line| line.contains("(NEEDED)"));
            for name in needed.filter_map(|line| line.split(['[', ']']).nth(1)) {
                if name == OWN_LIBRARY {
                    continue;
                }
                let place =
                    self.place_of(name).with_context(|| format!("no package has {name}"))?;
                if places.insert(place.clone()) {
                    files.push(self.file(&place));
                }
            }
        }
        Ok(places)
    }
}

const OWN_LIBRARY: &str = "libktau.so.0";

fn loaded_here(programs: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    // It fails for static programs, which need nothing.
    let listing = command("ldd").args(programs).output().context("cannot start ldd")?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let words =
        listing.lines().filter(|line| line.starts_with('\t')).flat_map(str::split_whitespace);
    let places = words.filter_map(|word| word.strip_prefix('/')).map(PathBuf::from);
    Ok(places.filter(|place| !place.ends_with(OWN_LIBRARY)).collect())
}
