//! A lock that a child process can find free.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use super::calls::call;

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

    /// # Safety
    ///
    /// No thread may hold it. In a child process, the parent's other threads do not exist.
    pub unsafe fn reset(&self) {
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
