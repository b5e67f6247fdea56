//! Which run a directory belongs to, settled among many collectors without locks.
//!
//! The file `ktau.run` names the run, and every other file of ktau's carries the tag of its own
//! run, in its name or in its metadata. Each step only removes or moves files of *other* runs, so
//! any number of collectors can repeat it at any time without touching each other's output.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::atomic::{self, Temporary};
use super::error::Error;
use super::own_path::OWN_PREFIX;
use crate::format::tau;

const MARKER: &str = "ktau.run";

/// What [`prepare`] does with a directory that holds another run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    /// Deletes that run's files.
    Overwrite,
    /// Moves them to the directory of the same name with `.old` added.
    MoveAside,
}

/// Creates `dir`, proves that it is writable, and makes it the directory of the run `id`.
pub fn prepare(dir: &Path, id: &str, existing: Existing) -> Result<(), Error> {
    fs::create_dir_all(dir).map_err(Error::io("create the directory", dir))?;
    let marker = dir.join(MARKER);
    let claim = Temporary::new(dir, id);
    claim.fill(|out| writeln!(out, "{id}")).map_err(Error::io("write in", dir))?;

    let occupied = |run_id| Error::Occupied { dir: dir.to_owned(), run_id };
    let mut holder = run_id(dir)?;
    if holder.is_none() {
        if existing != Existing::Overwrite && !files_of_others(dir, id)?.is_empty() {
            // They may be those of a run that has claimed the directory since.
            holder = Some(run_id(dir)?.ok_or_else(|| occupied(None))?);
        } else {
            claim.publish_if_absent(&marker).map_err(Error::io("write", &marker))?;
            holder = run_id(dir)?;
            if existing == Existing::Overwrite {
                clear_other_runs(dir, id, None)?;
            }
        }
    }
    let Some(holder) = holder.filter(|holder| holder != id) else { return Ok(()) };
    let backup = match existing {
        Existing::Refuse => return Err(occupied(Some(holder))),
        Existing::Overwrite => None,
        Existing::MoveAside => {
            prepare(&aside(dir), &holder, Existing::Overwrite)?;
            // Whoever sees the new claim may write at once, over a file that is still here.
            clear_other_runs(dir, id, Some(&aside(dir)))?;
            Some(aside(dir))
        }
    };
    // The claim stops the other run from writing, and spares later collectors the clearing.
    atomic::replace(dir, id, &marker, |out| writeln!(out, "{id}"))?;
    clear_other_runs(dir, id, backup.as_deref())
}

/// Undoes [`prepare`] for a run that never began, so that the next one is not refused.
pub fn release(dir: &Path, id: &str) {
    let alone = fs::read_dir(dir).is_ok_and(|entries| {
        entries.flatten().all(|entry| entry.file_name().to_str().and_then(tag_in_name).is_none())
    });
    if alone && run_id(dir).is_ok_and(|holder| holder.as_deref() == Some(id)) {
        let _ = fs::remove_file(dir.join(MARKER));
    }
}

/// The run that `dir` belongs to.
pub fn run_id(dir: &Path) -> Result<Option<String>, Error> {
    let marker = dir.join(MARKER);
    match head(&marker, 1 << 20) {
        Ok(text) => Ok(Some(text.strip_suffix('\n').unwrap_or(&text).to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", &marker)(error)),
    }
}

/// Where the run `id` has to write: `dir`, or where a later run has moved it.
pub(super) fn directory_of_run(dir: &Path, id: &str) -> Result<PathBuf, Error> {
    match run_id(dir)? {
        Some(holder) if holder == id => Ok(dir.to_owned()),
        Some(_) if run_id(&aside(dir))?.as_deref() == Some(id) => Ok(aside(dir)),
        Some(run_id) => Err(Error::TakenOver { dir: dir.to_owned(), run_id }),
        // Somebody has cleared the directory during the run.
        None => prepare(dir, id, Existing::Refuse).map(|()| dir.to_owned()),
    }
}

fn aside(dir: &Path) -> PathBuf {
    let mut name = dir.components().as_path().as_os_str().to_owned();
    name.push(".old");
    name.into()
}

/// The start of a file. Links are not followed, and a FIFO does not block.
fn head(path: &Path, length: u64) -> io::Result<String> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut bytes = Vec::new();
    File::options()
        .read(true)
        .custom_flags(flags)
        .open(path)?
        .take(length)
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn tag_in_name(name: &str) -> Option<&str> {
    let (tag, _) = name.strip_prefix(OWN_PREFIX)?.split_once('.')?;
    (tag.len() == 16 && tag.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(tag)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    ThisRun,
    /// Another run of ktau's, by the file's name, which this run will never use.
    OtherByName,
    /// Another run of ktau's, by the content of a `profile.N.C.T`.
    OtherByContent,
    /// A `profile.N.C.T` that ktau did not write.
    Foreign,
}

fn owner_of_profile(path: &Path, tag: &str) -> Option<Owner> {
    match head(path, 512) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        text => Some(match text.as_deref().ok().and_then(tau::tag_in_header) {
            Some(found) if found == tag => Owner::ThisRun,
            Some(_) => Owner::OtherByContent,
            None => Owner::Foreign,
        }),
    }
}

/// Removes the `profile.N.C.T` files of the run `id`, which goes on and may number threads anew.
pub fn remove_tau_files(dir: &Path, id: &str) -> Result<(), Error> {
    let own = owned_files(dir, id)?.into_iter().filter(|&(_, owner)| owner == Owner::ThisRun);
    own.map(|(file, _)| dir.join(file))
        .try_for_each(|path| fs::remove_file(&path).map_err(Error::io("remove", &path)))
}

/// Profiles and records that are not of the run `id`, relative to `dir`.
fn files_of_others(dir: &Path, id: &str) -> Result<Vec<(PathBuf, Owner)>, Error> {
    let mut files = owned_files(dir, id)?;
    files.retain(|&(_, owner)| owner != Owner::ThisRun);
    Ok(files)
}

/// Those, and the run's own `profile.N.C.T` files.
fn owned_files(dir: &Path, id: &str) -> Result<Vec<(PathBuf, Owner)>, Error> {
    let tag = tau::run_tag(id);
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let top = folder.as_os_str().is_empty();
        let entries = match fs::read_dir(dir.join(&folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            entries => entries.map_err(Error::io("read", dir))?,
        };
        for entry in entries.flatten() {
            let Ok(name) = entry.file_name().into_string() else { continue };
            let owner = if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if top && (name == tau::KPROFILE_FOLDER || name.starts_with(tau::METRIC_PREFIX)) {
                    folders.push(name.into());
                }
                continue;
            } else if tau::parse_file_name(&name).is_some() {
                owner_of_profile(&entry.path(), &tag)
            } else {
                tag_in_name(&name).filter(|&found| found != tag).map(|_| Owner::OtherByName)
            };
            found.extend(owner.map(|owner| (folder.join(name), owner)));
        }
    }
    Ok(found)
}

/// Moves the files of ktau's other runs to `backup`, or deletes them.
fn clear_other_runs(dir: &Path, id: &str, backup: Option<&Path>) -> Result<(), Error> {
    for (file, owner) in files_of_others(dir, id)? {
        let path = dir.join(&file);
        let dispose = |from: &Path| match backup.map(|backup| backup.join(&file)) {
            Some(to) => {
                to.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::rename(from, to)
            }
            None => fs::remove_file(from),
        };
        let disposed = match owner {
            Owner::ThisRun | Owner::Foreign => continue,
            Owner::OtherByName => dispose(&path),
            // A collector of this run may have replaced the file since it was read. So take it
            // out of everybody's way, look again, and put it back if need be.
            Owner::OtherByContent => {
                let taken = Temporary::new(dir, id);
                fs::rename(&path, &taken.0).and_then(|()| {
                    match owner_of_profile(&taken.0, &tau::run_tag(id)) {
                        Some(Owner::OtherByContent) => dispose(&taken.0),
                        _ => {
                            path.parent().map_or(Ok(()), fs::create_dir_all)?;
                            taken.publish_if_absent(&path)
                        }
                    }
                })
            }
        };
        match disposed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io("remove the earlier run's", &path)(error));
            }
            _ => {}
        }
        // Readers take an empty metric folder for a broken one. This fails unless it is empty.
        if let Some(folder) = file.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            let _ = fs::remove_dir(dir.join(folder));
        }
    }
    Ok(())
}
