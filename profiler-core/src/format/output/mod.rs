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
mod own_path;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::claim::{Existing, prepare, release, remove_tau_files, run_id};
pub use self::error::Error;
use self::own_path::OWN_PREFIX;
pub use self::own_path::own_path;
pub use crate::format::tau::{Layout, TauOptions};
use crate::format::{record, tau};
use crate::model::profile::Profile;

const RECORD_SUFFIX: &str = ".record";

/// Writes or replaces the record of one collector, whose name no other of the run may have.
pub fn write_record(dir: &Path, collector_name: &str, profile: &Profile) -> Result<(), Error> {
    let profile = &*profile.with_totals_checked();
    let name = format!("{collector_name}{RECORD_SUFFIX}");
    write_own(dir, &profile.run.id, &name, &record::encode(profile)).map(drop)
}

/// Writes or replaces the file that [`own_path`] names, whole or not at all, and returns its path.
pub fn write_own(dir: &Path, run_id: &str, name: &str, bytes: &[u8]) -> Result<PathBuf, Error> {
    let dir = claim::directory_of_run(dir, run_id)?;
    let path = own_path(&dir, run_id, name);
    atomic::replace(&dir, run_id, &path, |out| out.write_all(bytes)).map(|()| path)
}

/// Writes or replaces the `profile.N.C.T` files of every thread.
pub fn write_tau(dir: &Path, profile: &Profile, options: &TauOptions) -> Result<(), Error> {
    let id = &profile.run.id;
    let dir = claim::directory_of_run(dir, id)?;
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
