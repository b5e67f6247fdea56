//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::error::Error;
use super::own_path::own_path;

/// A name that nobody else uses. Whatever still has it at the end is removed.
pub(super) struct Temporary(pub PathBuf);

impl Temporary {
    pub fn new(dir: &Path, run_id: &str) -> Self {
        // Processes of different hosts share pids, and forked ones share the hasher's keys.
        let unique =
            RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()));
        Self(own_path(dir, run_id, &format!("{unique:016x}.tmp")))
    }

    pub fn fill(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut options = File::options();
        let file = options.write(true).create_new(true).custom_flags(libc::O_NOFOLLOW);
        let mut out = BufWriter::with_capacity(64 << 10, file.open(&self.0)?);
        fill(&mut out)?;
        // Network file systems report a full disk only on close, which `drop` would not check.
        let descriptor = out.into_inner()?.into_raw_fd();
        // SAFETY: `into_raw_fd` gave up the descriptor, so it is open and nobody else closes it.
        match unsafe { libc::close(descriptor) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Gives the file the name `path` too, unless that exists.
    pub fn publish_if_absent(&self, path: &Path) -> io::Result<()> {
        match fs::hard_link(&self.0, path) {
            Ok(()) => Ok(()),
            Err(_) if fs::symlink_metadata(path).is_ok() => Ok(()),
            // FAT and some FUSE file systems have no hard links.
            Err(_) => fs::rename(&self.0, path),
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Replaces `path`, which lies in or below `dir`, with what `fill` writes, or leaves it be.
pub(super) fn replace(
    dir: &Path,
    run_id: &str,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let temporary = Temporary::new(dir, run_id);
    let written = temporary.fill(fill).and_then(|()| fs::rename(&temporary.0, path));
    written.map_err(Error::io("write", path))
}
