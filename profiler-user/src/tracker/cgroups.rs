//! Finds the path of a cgroup of the version 2 hierarchy from its id.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use ktau_core::text;

/// Past this many, the paths are looked up anew.
const MOST_PATHS: usize = 4096;
/// The kernel's `FILEID_KERNFS`.
const HANDLE_TYPE: libc::c_int = 0xfe;

/// The kernel's `struct file_handle`, with a cgroup's id for its content.
#[repr(C)]
struct FileHandle {
    bytes: libc::c_uint,
    kind: libc::c_int,
    id: u64,
}

pub struct Cgroups {
    /// Where the hierarchy is mounted, and the cgroup that is found there.
    mount: Option<(File, PathBuf, PathBuf)>,
    /// They outlast their cgroups, which may be gone when the end of their last thread is read.
    paths: RefCell<HashMap<u64, Option<String>>>,
}

impl Cgroups {
    pub fn open() -> Self {
        let mounts = procfs::process::Process::myself().and_then(|own| own.mountinfo());
        let mut mounts = mounts.into_iter().flatten().filter(|mount| mount.fs_type == "cgroup2");
        let mount = mounts.find_map(|it| {
            Some((File::open(&it.mount_point).ok()?, it.mount_point, it.root.into()))
        });
        Self { mount, paths: RefCell::default() }
    }

    pub fn path(&self, id: u64) -> Option<String> {
        let mut paths = self.paths.borrow_mut();
        if paths.len() >= MOST_PATHS {
            paths.clear();
        }
        paths.entry(id).or_insert_with(|| self.look_up(id)).clone()
    }

    fn look_up(&self, id: u64) -> Option<String> {
        let (mount, mount_point, root) = self.mount.as_ref()?;
        let handle = FileHandle { bytes: size_of::<u64>() as _, kind: HANDLE_TYPE, id };
        let flags = libc::O_PATH | libc::O_CLOEXEC;
        // SAFETY: the handle has as many bytes as it says, and a new descriptor is nobody else's.
        let directory = unsafe {
            let found = libc::syscall(
                libc::SYS_open_by_handle_at,
                mount.as_raw_fd(),
                &raw const handle,
                flags,
            );
            (found >= 0).then(|| OwnedFd::from_raw_fd(found as _))
        }?;
        let link = std::fs::read_link(format!("/proc/self/fd/{}", directory.as_raw_fd())).ok()?;
        let path = PathBuf::from_iter(root.join(link.strip_prefix(mount_point).ok()?).components());
        Some(text::from_bytes(path.as_os_str().as_encoded_bytes()))
    }
}
