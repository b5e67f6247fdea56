//! The `pthread_key_t` whose destructor ends a thread's recording.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

/// The key plus one, or 0 while there is none.
static KEY: AtomicU32 = AtomicU32::new(0);

pub fn create(destructor: extern "C" fn(*mut c_void)) {
    let mut key = 0;
    // SAFETY: the pointer is to a local. The key is deleted before the library is unloaded.
    if unsafe { libc::pthread_key_create(&raw mut key, Some(destructor)) } == 0 {
        KEY.store(key + 1, Ordering::Release);
    }
}

/// Has the destructor called with `round`, which must not be 0, when this thread ends.
pub fn arm(round: usize) {
    if let Some(key) = KEY.load(Ordering::Acquire).checked_sub(1) {
        // SAFETY: the key exists, and the value is only a number.
        unsafe { libc::pthread_setspecific(key, round as *const c_void) };
    }
}

pub fn delete() {
    if let Some(key) = KEY.swap(0, Ordering::AcqRel).checked_sub(1) {
        // SAFETY: `create` made the key.
        unsafe { libc::pthread_key_delete(key) };
    }
}
