//! Blocks signals, and tells the eBPF programs of own work.

use ktau_common::protocol::Op;
use ktau_core::os::arch::{Arch, Native};

use super::calls::{call, mark};

/// Keeps signal handlers away, and with them `siglongjmp` and cancellation.
pub struct SignalsBlocked {
    previous: u64,
    /// What the eBPF programs are told just before the signals are unblocked.
    pub closing_mark: Option<(Op, u64)>,
}

impl SignalsBlocked {
    pub fn new() -> Self {
        Self { previous: change_signal_mask(libc::SIG_SETMASK, u64::MAX), closing_mark: None }
    }

    /// Also keeps everything until the drop out of the kernel's counters, as ktau's own work.
    pub fn for_own_work() -> Self {
        let previous = change_signal_mask(libc::SIG_SETMASK, u64::MAX);
        mark(Op::Begin, 0);
        Self { previous, closing_mark: Some((Op::End, 0)) }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        if let Some((op, operand)) = self.closing_mark {
            mark(op, operand);
        }
        change_signal_mask(libc::SIG_SETMASK, self.previous);
    }
}

/// Runs `write`, whose failure must not kill the program by SIGPIPE or SIGXFSZ.
pub fn without_write_signals<T, E>(write: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    const SIGNALS: u64 = 1 << (libc::SIGPIPE - 1) | 1 << (libc::SIGXFSZ - 1);
    let previous = change_signal_mask(libc::SIG_BLOCK, SIGNALS);
    let result = write();
    if result.is_err() {
        let (signals, at_once) = (SIGNALS, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        let arguments = [&raw const signals as usize, 0, &raw const at_once as usize, 8];
        // SAFETY: both pointers are to locals. Each call discards one signal that is pending.
        while unsafe { call(libc::SYS_rt_sigtimedwait, arguments) }.is_some() {}
    }
    change_signal_mask(libc::SIG_SETMASK, previous);
    result
}

/// Returns the mask before.
fn change_signal_mask(how: libc::c_int, mask: u64) -> u64 {
    let mut previous = 0_u64;
    let arguments = [how as usize, &raw const mask as usize, &raw mut previous as usize, 8];
    // SAFETY: both pointers are to locals of the stated size.
    unsafe { Native::marked_syscall(libc::SYS_rt_sigprocmask, arguments, Op::Uncounted, 0) };
    previous
}
