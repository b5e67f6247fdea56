//! What a command would inherit through an exec, but loses to Rust's runtime or to the fork.
//!
//! Before `main`, the runtime ignores SIGPIPE and opens /dev/null for a closed standard stream.
//! `Command` then resets SIGPIPE, whatever it was. A fork clears the interval timers.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const TIMERS: [libc::c_int; 3] = [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF];

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
/// By descriptor.
static STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: both calls only read the state of the process, the first into a local.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
        SIGPIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        for (descriptor, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
            was_closed.store(libc::fcntl(descriptor, libc::F_GETFD) < 0, Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Inheritance {
    timers: [libc::itimerval; 3],
}

impl Inheritance {
    /// Stops the collector's timers, which were meant for the command.
    pub fn take() -> Self {
        // SAFETY: both pointers are to locals, and a timer is integers, of which zeros stop it.
        let take = |timer| unsafe {
            let [stopped, mut old]: [libc::itimerval; 2] = std::mem::zeroed();
            libc::setitimer(timer, &raw const stopped, &raw mut old);
            old
        };
        Self { timers: TIMERS.map(take) }
    }

    /// Call it in the child, last thing before the exec.
    pub fn restore(&self) -> io::Result<()> {
        // SAFETY: the timers outlive the calls, and the descriptors stay open until the exec.
        unsafe {
            if SIGPIPE_WAS_IGNORED.load(Relaxed) {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            }
            for (descriptor, was_closed) in (0..).zip(&STREAM_WAS_CLOSED) {
                if was_closed.load(Relaxed) {
                    libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                }
            }
            for (timer, value) in TIMERS.into_iter().zip(&self.timers) {
                libc::setitimer(timer, value, std::ptr::null_mut());
            }
        }
        Ok(())
    }
}

/// The other ends of the command's pipes must notice when it closes them.
pub fn give_up_stdin_and_stdout() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
            // SAFETY: the stream stays open, and the collector holds nothing else under its number.
            unsafe { libc::dup2(null.as_raw_fd(), stream) };
        }
    }
}
