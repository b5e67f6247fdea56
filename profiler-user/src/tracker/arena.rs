//! Makes the memory in which a client keeps its call tree and its trace.
//!
//! It is sparse and of a fixed size, and its pages are charged to the client that touches them.

use std::fs::File;
use std::io;

use anyhow::{Result, anyhow};
use ktau_common::arch::LARGEST_PAGE_BYTES;
use ktau_core::format::trace::ring::{self, Ring};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

const BYTES: usize = (ring::OFFSET + size_of::<Ring>()).next_multiple_of(LARGEST_PAGE_BYTES);

/// A client that shrinks an arena which is not sealed can kill the daemon with SIGBUS.
pub fn create(must_be_sealed: bool) -> Result<File> {
    let error = match sealed() {
        Ok(arena) => return Ok(arena),
        Err(error) => error,
    };
    Err(match error.raw_os_error() {
        Some(libc::EFBIG) if !must_be_sealed && let Ok(arena) = anonymous() => return Ok(arena),
        Some(libc::EFBIG) => anyhow!(
            "ktaud's limit on file size binds the memory for call trees too: start it with \
             `ulimit -f unlimited`"
        ),
        Some(libc::EMFILE) => anyhow!("ktaud is out of descriptors: raise `ulimit -n`"),
        _ => anyhow!("ktaud cannot make memory for its call tree: {error}"),
    })
}

fn sealed() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let arena = File::from(rustix::fs::memfd_create("ktau", flags)?);
    arena.set_len(BYTES as u64)?;
    rustix::fs::fcntl_add_seals(&arena, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(arena)
}

/// Shared anonymous memory is a file too, but `ulimit -f` does not count it as one.
fn anonymous() -> io::Result<File> {
    let flags = MapFlags::SHARED | MapFlags::NORESERVE;
    // SAFETY: the kernel chooses the place, and nothing reads or writes there.
    unsafe {
        let start = mm::mmap_anonymous(std::ptr::null_mut(), BYTES, ProtFlags::empty(), flags)?;
        let path = format!("/proc/self/map_files/{:x}-{:x}", start.addr(), start.addr() + BYTES);
        let arena = File::options().read(true).write(true).open(path);
        mm::munmap(start, BYTES)?;
        arena
    }
}
