//! System calls for the slow paths. They bypass libc, so they leave `errno` alone, are no
//! cancellation points, and cannot be interposed by code that is itself profiled.
//!
//! Every call made once the program has an attach state must be in
//! [`CLIENT_SYSCALLS`](ktau_common::protocol::CLIENT_SYSCALLS).

mod calls;
pub mod environment;
mod joined;
mod lock;
mod optional;
mod signals;

pub use self::calls::{
    Descriptor, call, exists, getpid, is_on_alternate_stack, keeping_errno, map, mark, mark_traced,
    read_file, sleep_uncounted, unmap,
};
pub use self::joined::Joined;
pub use self::lock::Lock;
pub use self::optional::unsanitized;
#[cfg(not(feature = "disabled"))]
pub use self::optional::{demangled, heap_bytes};
pub use self::signals::{SignalsBlocked, without_write_signals};
