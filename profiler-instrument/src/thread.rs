//! What the hooks keep for each thread.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};

use crate::calls::Calls;
use crate::library::{self, ktau};
use crate::pages::Pages;
use crate::signals::Deferred;

/// POSIX calls destructors in up to four rounds, and libktau stops recording in the third.
const DESTRUCTOR_ROUNDS: usize = 4;

static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// It begins as all zeros. The stubs use it too.
#[repr(C)]
pub struct Thread {
    /// The stack pointer of the function whose hook is running, or 0.
    busy_at: Cell<usize>,
    /// libktau's state for this thread. Null before its first call.
    state: Cell<*const c_void>,
    pub deferred: Deferred,
    /// What is called below this stack pointer is called for ktau.
    pub own_below: Cell<usize>,
    has_ended: Cell<bool>,
    /// Both are valid once there is a state. Only whoever has made the thread busy may use them.
    calls: UnsafeCell<MaybeUninit<Calls>>,
    deferred_pages: UnsafeCell<MaybeUninit<Option<Pages>>>,
}

/// Where the stubs find things in a [`Thread`].
pub mod field {
    use std::mem::offset_of;

    use super::{Calls, Deferred, Thread};

    pub const BUSY_AT: usize = offset_of!(Thread, busy_at);
    pub const STATE: usize = offset_of!(Thread, state);
    pub const DEFERRED: usize = offset_of!(Thread, deferred) + offset_of!(Deferred, len);
    pub const TOP: usize = offset_of!(Thread, calls) + offset_of!(Calls, top);
    pub const LAST: usize = offset_of!(Thread, calls) + offset_of!(Calls, last);
}

/// Call once, before anything is patched.
pub fn prepare() {
    let mut key = 0;
    // SAFETY: the pointer is to a local, and this library is never unloaded.
    if unsafe { libc::pthread_key_create(&raw mut key, Some(on_exit)) } == 0 {
        EXIT_KEY.store(key, Relaxed);
    }
}

fn await_round(round: usize) {
    // SAFETY: the value is only a number, and a key that does not exist is refused.
    unsafe { libc::pthread_setspecific(EXIT_KEY.load(Relaxed), round as *const c_void) };
}

extern "C" fn on_exit(round: *mut c_void) {
    let thread = Thread::current();
    thread.as_own_work(|| match round as usize {
        DESTRUCTOR_ROUNDS => thread.end(),
        round => await_round(round + 1),
    });
}

// Rust's own thread-local storage is found by a call into the loader, which may allocate.
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 64",
    ".globl __ktau_thread",
    ".hidden __ktau_thread",
    ".type __ktau_thread, @object",
    "__ktau_thread: .zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

impl Thread {
    #[inline(always)]
    pub fn current<'a>() -> &'a Self {
        let address: *const Self;
        // SAFETY: this is the initial-exec way to the storage above, which outlives all code on this
        // thread. A `Thread` is not `Sync`.
        unsafe {
            std::arch::asm!(
                "mov {0}, fs:0",
                "add {0}, [rip + __ktau_thread@gottpoff]",
                out(reg) address,
                options(nostack, pure, readonly),
            );
            &*address
        }
    }

    #[inline(always)]
    pub fn busy_at(&self) -> usize {
        self.busy_at.get()
    }

    #[inline(always)]
    pub fn set_busy_at(&self, stack_pointer: usize) {
        compiler_fence(SeqCst);
        self.busy_at.set(stack_pointer);
        compiler_fence(SeqCst);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    /// # Safety
    ///
    /// The caller must have made the thread busy, and must not hold another result of this.
    #[expect(clippy::mut_from_ref, reason = "being busy is the lock")]
    pub unsafe fn calls(&self) -> &mut Calls {
        if self.state.get().is_null() {
            library::quietly(|| self.start());
        }
        // SAFETY: there is a state, and the caller vouches for the rest.
        unsafe { (*self.calls.get()).assume_init_mut() }
    }

    fn start(&self) {
        let pages = (!(ktau().is_sandboxed)()).then(Deferred::pages).flatten();
        // SAFETY: the pages last until `end`, and nothing uses either field without a state.
        unsafe {
            self.deferred.use_pages(pages.as_ref());
            (*self.deferred_pages.get()).write(pages);
            (*self.calls.get()).write(Calls::NONE);
        }
        await_round(1);
        self.state.set((ktau().thread)());
    }

    /// Runs `work`, whose calls of patched functions are not the program's.
    pub fn as_own_work(&self, work: impl FnOnce()) {
        let (own_below, busy_at) = (self.own_below.replace(usize::MAX), self.busy_at());
        self.set_busy_at(usize::MAX);
        work();
        self.set_busy_at(busy_at);
        self.own_below.set(own_below);
    }

    fn end(&self) {
        self.has_ended.set(true);
        // SAFETY: only a thread with a state has a destructor, and this one is busy.
        let memory = unsafe {
            self.deferred.use_pages(None);
            let pages = (*self.deferred_pages.get()).assume_init_mut().take();
            (pages, std::mem::replace(self.calls(), Calls::NONE))
        };
        if (ktau().is_sandboxed)() {
            std::mem::forget(memory);
        }
    }
}
