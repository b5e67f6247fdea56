//! Tells a daemon that is slow from one that is dead or stopped, so that only the first is waited
//! for.

use std::ffi::CStr;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ktau_common::protocol::{AttachState, Op};
use ktau_common::slot::Slot;
use ktau_core::os::arch::{Arch, Native};

use crate::process::control_page::CONTROL_PAGE;
use crate::process::process_slot;
use crate::sys::{self, Descriptor};

/// How often a waiting thread looks at the daemon.
const INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waited {
    Answered,
    /// The daemon is dead or stopped.
    GaveUp,
    TimedOut,
}

pub fn wait(socket: &Descriptor, timeout: Duration, has_halted: impl Fn() -> bool) -> Waited {
    for _ in 0..timeout.as_millis() / INTERVAL.as_millis() {
        if socket.wait(INTERVAL) {
            return Waited::Answered;
        } else if has_halted() {
            return Waited::GaveUp;
        }
    }
    Waited::TimedOut
}

/// Whether the daemon's eBPF programs are known to be gone, or not to follow this thread.
pub fn is_deaf(attach_state: AttachState) -> bool {
    // Threads share a few places for the echo, so one can be overwritten.
    process_slot::get(attach_state).is_some_and(|slot| !(0..4).any(|_| echoes(slot, Op::Begin)))
}

/// Whether its programs say that it is stopped or exiting.
pub fn is_reported_halted(attach_state: AttachState) -> bool {
    process_slot::get(attach_state).is_some_and(|slot| echoes(slot, Op::HasDaemonHalted))
}

/// The pid that the daemon left when it woke this very process. A child may see other pids.
pub fn pid(attach_state: AttachState) -> Option<u32> {
    let word = CONTROL_PAGE.daemon_pid.load(Relaxed);
    let is_current =
        (word >> 32) as u32 == attach_state.token() && attach_state.pid() == sys::getpid();
    is_current.then_some(word as u32)
}

/// Whether the process is dead or stopped. It opens a file, which a seccomp filter may forbid.
pub fn has_halted(pid: u32) -> bool {
    let (mut path, mut text) = ([0; 32], [0; 64]);
    let _ = write!(&mut path[..], "/proc/{pid}/stat");
    let stat =
        CStr::from_bytes_until_nul(&path).ok().and_then(|path| sys::read_file(path, &mut text));
    // The state follows the name, which is in parentheses and may hold any.
    let state = stat.and_then(|stat| stat.rsplit(|&byte| byte == b')').next()?.get(1));
    !sys::exists(pid) || matches!(state, Some(b'T' | b'Z' | b'X'))
}

fn echoes(slot: &Slot, op: Op) -> bool {
    let cookie = Native::cycles().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(8);
    sys::mark(op, cookie);
    slot.ack(cookie).get() == cookie
}
