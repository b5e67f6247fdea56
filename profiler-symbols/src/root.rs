//! Opens paths as another process sees them, and only if they are regular files.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

const LOCATE_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The root directory under which paths are looked up. The default is the caller's own.
#[derive(Clone, Debug, Default)]
pub struct Root(Option<Arc<OwnedFd>>);

impl Root {
    /// The root of a process, in its mount namespace. It stays usable after the process ends.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        Self::at(Path::new(&format!("/proc/{pid}/root")))
    }

    /// Takes a directory as the root: not even an absolute symbolic link leads out of it.
    pub fn at(directory: &Path) -> io::Result<Self> {
        let directory =
            rustix::fs::open(directory, LOCATE_ONLY | OFlags::DIRECTORY, Mode::empty())?;
        Ok(Self(Some(Arc::new(directory))))
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        // Opening a FIFO blocks and opening a device acts on it, so look before opening.
        let located = match &self.0 {
            None => rustix::fs::open(path, LOCATE_ONLY, Mode::empty())?,
            Some(root) => {
                let inside = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
                rustix::fs::openat2(root, path, LOCATE_ONLY, Mode::empty(), inside)?
            }
        };
        if FileType::from_raw_mode(rustix::fs::fstat(&located)?.st_mode) != FileType::RegularFile {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        // NONBLOCK: do not wait for the file's owner to give up a lease.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let path = format!("/proc/self/fd/{}", located.as_raw_fd());
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
}
