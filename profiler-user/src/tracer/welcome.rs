//! Sends an enrolling thread its slot and its memory. See [`ktau_common::protocol`].

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use ktau_common::protocol::Welcome;
use ktau_common::task::Ids;
use ktau_core::trace::ring::{self, Ring};
use rustix::fs::{FileType, MemfdFlags, SealFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Since Linux 6.9. It also reaches a thread whose leader has exited.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

/// The socket on which a thread waits.
pub struct Line(OwnedFd);

impl Line {
    /// `inode` is what the descriptor was when the thread asked. If the thread has given up since,
    /// the number may be one of the program's own by now.
    pub fn take(ids: Ids, descriptor: i32, inode: u64) -> Result<Self> {
        let open = |id: u32, flags| {
            pidfd_open(Pid::from_raw(id as i32).ok_or(rustix::io::Errno::SRCH)?, flags)
        };
        let process =
            open(ids.tid, PIDFD_THREAD).or_else(|_| open(ids.pid, PidfdFlags::empty()))?;
        let socket = pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty());
        ensure!(
            !matches!(socket, Err(rustix::io::Errno::SRCH)),
            "before Linux 6.9, ktaud cannot reach it once the main thread has exited. Enter a \
             region before that, or keep the main thread waiting"
        );
        let socket = socket
            .context("cannot take its socket, which needs CAP_SYS_PTRACE and kernel.yama.ptrace_scope below 3")?;
        let found = rustix::fs::fstat(&socket)?;
        let is_same =
            found.st_ino == inode && FileType::from_raw_mode(found.st_mode) == FileType::Socket;
        ensure!(is_same, "it gave up waiting for ktaud");
        Ok(Self(socket))
    }

    pub fn welcome(&self, welcome: &Welcome, slots: BorrowedFd, arena: &File) -> io::Result<()> {
        // SAFETY: a `Welcome` is 32-bit integers with no padding.
        let bytes = unsafe {
            std::slice::from_raw_parts(std::ptr::from_ref(welcome).cast(), size_of::<Welcome>())
        };
        self.send(bytes, &[slots, arena.as_fd()])
    }

    pub fn refuse(&self) {
        let _ = self.send(&[0], &[]);
    }

    fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        rustix::net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, flags)?;
        Ok(())
    }
}

/// Sparse memory of a fixed size, whose pages are charged to the client that touches them.
pub fn new_arena() -> io::Result<File> {
    let arena = File::from(rustix::fs::memfd_create(
        "ktau",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?);
    arena.set_len((ring::OFFSET + size_of::<Ring>()) as u64)?;
    rustix::fs::fcntl_add_seals(&arena, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(arena)
}
