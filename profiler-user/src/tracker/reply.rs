//! Sends a registering thread its slot and its memory. See [`ktau_common::protocol`].

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ktau_common::message::RegistrationRequest;
use ktau_common::protocol::{NO_DESCRIPTOR, RegisterReply};
use ktau_common::task::Ids;
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Since Linux 6.9. It also reaches a thread whose leader has exited.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
const GAVE_UP: &str = "it gave up waiting for ktaud";

/// The socket on which a thread waits.
pub struct ReplySocket(pub OwnedFd);

impl ReplySocket {
    /// If the thread has given up since it asked, its descriptor may be any file by now.
    pub fn take(ids: Ids, request: RegistrationRequest) -> Result<Self> {
        ensure!(
            request.descriptor != NO_DESCRIPTOR,
            "it had no free descriptor, or ktaud was stopped or had kept it waiting"
        );
        let open = |id: u32, flags| pidfd_open(Pid::from_raw(id as i32).ok_or(Errno::SRCH)?, flags);
        let (owner, is_through_leader) = match open(ids.tid, PIDFD_THREAD) {
            Err(Errno::INVAL) => (open(ids.pid, PidfdFlags::empty()), ids.tid != ids.pid),
            thread => (thread, false),
        };
        let taken = owner
            .and_then(|it| pidfd_getfd(it, request.descriptor as i32, PidfdGetfdFlags::empty()));
        // The kernel may deny a leader that has begun to exit, while that still has its program.
        let leader_has_exited = |error| {
            error == Errno::SRCH || std::fs::read_link(format!("/proc/{}/exe", ids.pid)).is_err()
        };
        let socket =
            taken.map_err(|error| explain(error, is_through_leader && leader_has_exited(error)))?;
        if rustix::net::sockopt::socket_type(&socket).is_err() {
            // Even closing a file waits for its file system.
            let _ = std::thread::Builder::new().spawn(move || drop(socket));
            bail!(GAVE_UP);
        }
        let found = rustix::fs::fstat(&socket).context(GAVE_UP)?;
        ensure!(found.st_ino == request.inode, GAVE_UP);
        Ok(Self(socket))
    }

    pub fn reply(&self, reply: &RegisterReply, slots: BorrowedFd, arena: &File) -> io::Result<()> {
        // SAFETY: a `RegisterReply` is 32-bit integers with no padding.
        let bytes = unsafe {
            std::slice::from_raw_parts(std::ptr::from_ref(reply).cast(), size_of::<RegisterReply>())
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

/// `lacks_leader` says that the kernel's only way to the thread is its main thread, which is gone.
fn explain(error: Errno, lacks_leader: bool) -> anyhow::Error {
    match error {
        Errno::SRCH | Errno::BADF if lacks_leader => anyhow!(
            "before Linux 6.9, ktaud cannot reach it once the main thread has exited. Enter a \
             region before that, or keep the main thread waiting"
        ),
        Errno::SRCH => anyhow!("it ended while it waited for ktaud"),
        Errno::BADF => anyhow!(GAVE_UP),
        Errno::MFILE => anyhow!("ktaud is out of descriptors: raise `ulimit -n`"),
        Errno::PERM | Errno::ACCESS => anyhow!(
            "ktaud may not take its socket, which needs CAP_SYS_PTRACE and \
             kernel.yama.ptrace_scope below 3"
        ),
        _ => anyhow!("cannot take its socket: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_cannot_name_a_thread_is_blamed() {
        let blames = |error, lacks| explain(error, lacks).to_string().contains("Linux 6.9");
        assert!(blames(Errno::SRCH, true) && blames(Errno::BADF, true));
        assert!(!blames(Errno::SRCH, false) && !blames(Errno::BADF, false));
        assert!(!explain(Errno::BADF, false).to_string().contains("CAP_SYS_PTRACE"));
    }
}
