//! The numbers that a program asks TAU for: its node, its thread, and tasks.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use ktau_core::os::job;

use super::notes::unmeasured;
use crate::ffi::control::ktau_set_node;
use crate::{runtime, sys};

static NODE: AtomicI32 = AtomicI32::new(-1);
/// Tasks and threads share their numbers, as in TAU.
static NEXT_THREAD: AtomicI32 = AtomicI32::new(1);

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_set_node(node: c_int) {
    NODE.store(node, Relaxed);
    ktau_set_node(node);
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_node() -> c_int {
    if NODE.load(Relaxed) < 0 {
        let rank = runtime::quietly(|| job::rank(|name| std::env::var(name).ok()));
        NODE.store(rank.and_then(|rank| rank.try_into().ok()).unwrap_or(0), Relaxed);
    }
    NODE.load(Relaxed)
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_thread() -> c_int {
    thread_local!(static NUMBER: Cell<c_int> = const { Cell::new(-1) });
    if NUMBER.get() < 0 {
        // SAFETY: it takes no arguments.
        let tid = || unsafe { sys::call(libc::SYS_gettid, []) };
        let is_main = runtime::quietly(|| tid() == Some(sys::getpid() as usize));
        NUMBER.set(if is_main { 0 } else { NEXT_THREAD.fetch_add(1, Relaxed) });
    }
    NUMBER.get()
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_task() -> c_int {
    unmeasured(b"TAU_CREATE_TASK", b"a task's timers count in the thread that starts them");
    NEXT_THREAD.fetch_add(1, Relaxed)
}
