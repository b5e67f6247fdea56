//! What is kept for each thread.

use std::cell::Cell;

#[derive(Clone, Copy)]
pub struct Thread {
    /// The function of the innermost construct, or 0. A wait that ends it is reached by a jump, and
    /// so has this library for its caller.
    pub body: usize,
    /// LLVM's runtime builds GCC's functions on its own, and one wait must not count twice.
    pub is_waiting: bool,
}

thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread { body: 0, is_waiting: false }) };
}

/// Runs `work`, which gets the state before, with the state that `change` makes of that.
#[inline]
pub fn with<T>(change: impl FnOnce(Thread) -> Thread, work: impl FnOnce(Thread) -> T) -> T {
    THREAD.with(|thread| {
        let before = thread.replace(change(thread.get()));
        let result = work(before);
        thread.set(before);
        result
    })
}

/// Runs `work` as the body of a construct.
#[inline]
pub fn in_body<T>(body: usize, work: impl FnOnce() -> T) -> T {
    with(|_| Thread { body, is_waiting: false }, |_| work())
}
