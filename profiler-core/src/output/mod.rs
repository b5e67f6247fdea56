//! The output directory, which the collectors of one run share.
//!
//! ```text
//! ktau.run                      the id of the run
//! ktau.<tag>.<collector>.record one for each collector; the tag is a hash of the run's id
//! profile.N.C.T                 one for each thread; also in Kprofile/ or MULTI__*/
//! ```

mod atomic;
mod claim;
mod error;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

pub use self::claim::{prepare, release, run_id};
pub use self::error::Error;
use crate::fingerprint::fingerprint;
use crate::profile::Profile;
pub use crate::tau::{Layout, TauOptions};
use crate::{record, tau};

const OWN_PREFIX: &str = "ktau.";
const RECORD_SUFFIX: &str = ".record";

/// What [`prepare`] does with a directory that holds another run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    /// Deletes that run's files.
    Overwrite,
    /// Moves them to the directory of the same name with `.old` added.
    MoveAside,
}

/// The path for a file of the run, such as a trace, that is to go when the run is replaced.
/// Any `name` is safe, and different names give different paths.
pub fn own_path(dir: &Path, run_id: &str, name: &str) -> PathBuf {
    const LONGEST_NAME: usize = 160;
    let mut safe = String::new();
    for byte in name.bytes() {
        match byte {
            b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => safe.push(byte.into()),
            _ => drop(write!(safe, "%{byte:02x}")),
        }
    }
    if let Some(excess @ 1..) = safe.len().checked_sub(LONGEST_NAME) {
        safe.replace_range(..excess, &format!("{:016x}", fingerprint(name.as_bytes())));
    }
    dir.join(format!("{OWN_PREFIX}{}.{safe}", tau::run_tag(run_id)))
}

/// Writes or replaces the record of one collector, whose name no other of the run may have.
pub fn write_record(dir: &Path, collector_name: &str, profile: &Profile) -> Result<(), Error> {
    let id = &profile.run.id;
    let dir = claim::home(dir, id)?;
    let path = own_path(&dir, id, &format!("{collector_name}{RECORD_SUFFIX}"));
    atomic::replace(&dir, id, &path, |out| out.write_all(&record::encode(profile)))
}

/// Writes or replaces the `profile.N.C.T` files of every thread.
pub fn write_tau(dir: &Path, profile: &Profile, options: &TauOptions) -> Result<(), Error> {
    let id = &profile.run.id;
    let dir = claim::home(dir, id)?;
    let writer = tau::Writer::new(profile, options);
    for thread in &profile.threads {
        let tables = writer.thread(thread);
        for sheet in writer.sheets() {
            let folder = dir.join(sheet.folder());
            let path = folder.join(tau::file_name(thread));
            let write = || {
                fs::create_dir_all(&folder).map_err(Error::io("create the directory", &folder))?;
                atomic::replace(&dir, id, &path, |out| tables.write(sheet, out))
            };
            // A collector that is clearing away the last run may remove the folder while empty.
            write().or_else(|error| match &error {
                Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
                    write()
                }
                _ => Err(error),
            })?;
        }
    }
    Ok(())
}

/// The records in `dir`, sorted by name. Those that matter have the id that [`run_id`] gives.
pub fn record_paths(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    paths_between(dir, OWN_PREFIX, RECORD_SUFFIX)
}

/// The files of a run whose names end in `suffix`, sorted.
pub fn paths_of_run(dir: &Path, run_id: &str, suffix: &str) -> Result<Vec<PathBuf>, Error> {
    paths_between(dir, &own_path(Path::new(""), run_id, "").to_string_lossy(), suffix)
}

fn paths_between(dir: &Path, prefix: &str, suffix: &str) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir).map_err(Error::io("read", dir))? {
        let entry = entry.map_err(Error::io("read", dir))?;
        let is_wanted = |name: &str| name.starts_with(prefix) && name.ends_with(suffix);
        if entry.file_name().to_str().is_some_and(is_wanted) {
            paths.push(entry.path());
        }
    }
    paths.sort_unstable();
    Ok(paths)
}
