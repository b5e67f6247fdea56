//! Plain calls, descriptors and mappings.

use std::ffi::{CStr, c_int, c_long};
use std::time::Duration;

use ktau_common::protocol::Op;
use ktau_core::os::arch::{Arch, Native};

/// The result of a call, or `None` if it failed.
///
/// # Safety
///
/// The arguments must be valid for the call.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> Option<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the caller vouches for the arguments.
    usize::try_from(unsafe { Native::syscall(number, all) }).ok()
}

pub fn getpid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { Native::marked_syscall(libc::SYS_getpid, [0; 4], Op::Uncounted, 0) as u32 }
}

/// Asks something of ktaud's eBPF programs, and nothing of the kernel.
///
/// This is a futex wait that fails at once. Its timer passes a tracepoint first, so it is heard
/// even where system calls are not traced.
pub fn mark(op: Op, operand: u64) {
    let (word, expected) = (0_u32, 1);
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: 1 };
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let arguments = [&raw const word as usize, wait, expected, &raw const timeout as usize];
    // SAFETY: both pointers are to locals, and a wait reads no further argument.
    unsafe { Native::marked_syscall(libc::SYS_futex, arguments, op, operand) };
}

/// A cheaper [`mark`], which is heard only where system calls are traced.
pub fn mark_traced(op: Op, operand: u64) {
    // SAFETY: `getpid` takes no arguments.
    unsafe { Native::marked_syscall(libc::SYS_getpid, [0; 4], op, operand) };
}

pub fn is_on_alternate_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the pointer is to a local.
    unsafe {
        Native::marked_syscall(
            libc::SYS_sigaltstack,
            [0, &raw mut stack as usize, 0, 0],
            Op::Uncounted,
            0,
        )
    };
    stack.ss_flags & libc::SS_ONSTACK != 0
}

pub fn sleep_uncounted(duration: Duration) {
    let mut time = timespec(duration);
    let arguments = [0, 0, &raw mut time as usize, 0];
    // SAFETY: the pointer is to a local. With no signal mask, the fifth argument is not read.
    unsafe { Native::marked_syscall(libc::SYS_ppoll, arguments, Op::Uncounted, 0) };
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

/// Whether there is a process with this pid. Unlike `kill`, its clock takes no further system call
/// that a seccomp filter would have to allow.
pub fn exists(pid: u32) -> bool {
    /// `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_SCHED)`
    const fn cpu_clock(pid: u32) -> libc::clockid_t {
        (!pid << 3 | 2) as libc::clockid_t
    }
    let mut time = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a local.
    unsafe { call(libc::SYS_clock_gettime, [cpu_clock(pid) as usize, &raw mut time as usize]) }
        .is_some()
}

/// As much of a small file as fits in `buffer`. The calls are not counted.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let uncounted = |number, arguments| {
        // SAFETY: the calls below pass a C string, the buffer with its size, and their descriptor.
        usize::try_from(unsafe { Native::marked_syscall(number, arguments, Op::Uncounted, 0) }).ok()
    };
    let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    let file =
        uncounted(libc::SYS_openat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags, 0])?;
    let len = uncounted(libc::SYS_read, [file, buffer.as_mut_ptr() as usize, buffer.len(), 0]);
    uncounted(libc::SYS_close, [file, 0, 0, 0]);
    buffer.get(..len?)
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

/// A descriptor of the library's own, which lives for one slow path.
pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn number(&self) -> usize {
        self.0 as usize
    }

    /// Waits until there is something to read, or the other end has gone.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut poll = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        let mut left = timespec(timeout);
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
