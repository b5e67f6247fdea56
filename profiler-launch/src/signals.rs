//! The signals that a collector acts on, read from a descriptor so that their origin is known.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

const HANDLED: [libc::c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1];

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: libc::c_int,
    /// The terminal sent it, to the whole foreground process group.
    pub from_keyboard: bool,
}

/// Makes a write past `ulimit -f` an error, and not the end of the process.
pub fn survive_file_size_limit() {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Blocks the signals. Call it before any thread is started, so that all inherit the mask.
pub fn block() -> io::Result<OwnedFd> {
    survive_file_size_limit();
    // SAFETY: the set is a local, and the new descriptor has no other owner.
    unsafe {
        // Children must stay waitable.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        for signal in HANDLED {
            libc::sigaddset(&raw mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
        match libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// For a thread that is started before [`block`].
pub(crate) fn keep_away_from_this_thread() {
    // SAFETY: the set is a local.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&raw mut set);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    }
}

/// Fails with `WouldBlock` if none is pending.
pub fn read(signals: &OwnedFd) -> io::Result<Signal> {
    let mut bytes = [0_u8; size_of::<libc::signalfd_siginfo>()];
    rustix::io::read(signals, &mut bytes)?;
    // SAFETY: the kernel has filled in a whole structure, which is integers.
    let info = unsafe { bytes.as_ptr().cast::<libc::signalfd_siginfo>().read_unaligned() };
    let number = info.ssi_signo as libc::c_int;
    Ok(Signal { number, from_keyboard: info.ssi_code == libc::SI_KERNEL && number != libc::SIGHUP })
}
