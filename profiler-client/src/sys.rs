//! System calls for the slow paths. They bypass libc, so they leave `errno` alone, are no
//! cancellation points, and cannot be interposed by code that is itself profiled.
//!
//! Every call made once the program has a ticket must be in
//! [`CLIENT_SYSCALLS`](ktau_common::protocol::CLIENT_SYSCALLS).

use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ktau_common::protocol::Op;
use ktau_core::arch;

/// The result of a call, or `None` if it failed.
///
/// # Safety
///
/// The arguments must be valid for the call.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> Option<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the caller vouches for the arguments.
    usize::try_from(unsafe { arch::syscall(number, all) }).ok()
}

pub fn getpid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { arch::marked_syscall(libc::SYS_getpid, [0; 4], Op::Uncounted, 0) as u32 }
}

/// Asks something of ktaud's eBPF programs, and nothing of the kernel.
pub fn mark(op: Op, operand: u64) {
    // SAFETY: `getpid` takes no arguments.
    unsafe { arch::marked_syscall(libc::SYS_getpid, [0; 4], op, operand) };
}

pub fn is_on_alternate_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the pointer is to a local.
    unsafe {
        arch::marked_syscall(
            libc::SYS_sigaltstack,
            [0, &raw mut stack as usize, 0, 0],
            Op::Uncounted,
            0,
        )
    };
    stack.ss_flags & libc::SS_ONSTACK != 0
}

/// Runs `work` and puts `errno` back, for the few paths that go through libc.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives each thread's `errno` an address that lasts as long as the thread.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

/// Keeps signal handlers away, and with them `siglongjmp` and cancellation.
pub struct SignalsBlocked {
    previous: u64,
    /// What the call that unblocks them tells the eBPF programs.
    pub last_word: (Op, u64),
}

impl SignalsBlocked {
    pub fn new() -> Self {
        Self::marked((Op::Uncounted, 0), (Op::Uncounted, 0))
    }

    /// Also keeps everything until the drop out of the kernel's counters, as ktau's own work.
    pub fn for_own_work(cookie: u64) -> Self {
        Self::marked((Op::Begin, cookie), (Op::End, 0))
    }

    fn marked(first_word: (Op, u64), last_word: (Op, u64)) -> Self {
        Self { previous: set_signal_mask(u64::MAX, first_word), last_word }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        set_signal_mask(self.previous, self.last_word);
    }
}

fn set_signal_mask(mask: u64, (op, operand): (Op, u64)) -> u64 {
    let mut previous = 0_u64;
    let arguments =
        [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut previous as usize, 8];
    // SAFETY: both pointers are to locals of the stated size.
    unsafe { arch::marked_syscall(libc::SYS_rt_sigprocmask, arguments, op, operand) };
    previous
}

/// A descriptor of the library's own, which lives for one slow path.
pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn number(&self) -> usize {
        self.0 as usize
    }

    /// Waits until there is something to read, or the other end has gone.
    pub fn wait(&self, patience: Duration) -> bool {
        let mut poll = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        let mut left = libc::timespec {
            tv_sec: patience.as_secs() as _,
            tv_nsec: patience.subsec_nanos().into(),
        };
        // SAFETY: both pointers are to locals. Signals are blocked, and a stop restarts the call.
        unsafe {
            call(libc::SYS_ppoll, [&raw mut poll as usize, 1, &raw mut left as usize]) == Some(1)
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        unsafe { call(libc::SYS_close, [self.number()]) };
    }
}

/// Maps `len` bytes of a file, or of fresh memory. `over` replaces a mapping of the caller's.
///
/// # Safety
///
/// `over` must be 0, or a mapping of that length which nobody else owns.
pub unsafe fn map(
    over: usize,
    len: usize,
    protection: c_int,
    file: Option<(&Descriptor, usize)>,
) -> Option<usize> {
    let (flags, descriptor, offset) = match file {
        Some((descriptor, offset)) => (libc::MAP_SHARED, descriptor.number(), offset),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, usize::MAX, 0),
    };
    let flags = if over == 0 { flags } else { flags | libc::MAP_FIXED };
    // SAFETY: the caller vouches for `over`; otherwise the kernel chooses a free place.
    unsafe {
        call(libc::SYS_mmap, [over, len, protection as usize, flags as usize, descriptor, offset])
    }
}

/// # Safety
///
/// The mapping must be the caller's, and no longer used. An address of 0 is no mapping.
pub unsafe fn unmap(address: usize, len: usize) {
    if address != 0 {
        // SAFETY: the caller vouches for it.
        unsafe { call(libc::SYS_munmap, [address, len]) };
    }
}

/// A futex lock whose unlocked state is all zeros. Take it with signals blocked.
pub struct Lock(AtomicU32);

pub struct Locked<'a>(&'a Lock);

impl Lock {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    const AWAITED: u32 = 2;

    pub const fn new() -> Self {
        Self(AtomicU32::new(Self::FREE))
    }

    pub fn lock(&self) -> Locked<'_> {
        if self
            .0
            .compare_exchange(Self::FREE, Self::HELD, Ordering::Acquire, Ordering::Relaxed)
            .is_err()
        {
            while self.0.swap(Self::AWAITED, Ordering::Acquire) != Self::FREE {
                self.futex(libc::FUTEX_WAIT, Self::AWAITED);
            }
        }
        Locked(self)
    }

    /// For a child process, in which the holder does not exist.
    pub fn reset(&self) {
        self.0.store(Self::FREE, Ordering::Relaxed);
    }

    fn futex(&self, operation: c_int, value: u32) {
        let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
        // SAFETY: the pointer is to this lock's word.
        unsafe { call(libc::SYS_futex, [self.0.as_ptr() as usize, operation, value as usize]) };
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if self.0.0.swap(Lock::FREE, Ordering::Release) == Lock::AWAITED {
            self.0.futex(libc::FUTEX_WAKE, 1);
        }
    }
}
