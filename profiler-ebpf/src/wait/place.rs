//! Finds the region, the probed call or the stack that a thread is in.

use ktau_common::wait::{Place, ThreadWait};

use crate::config::config;
use crate::memory::user;
use crate::stack;
use crate::thread::Thread;

/// An encoded [`Place`]. A region is found only for the current thread, and `has_stack` says that
/// the stack of its latest entry into the kernel is known.
#[inline(always)]
pub fn of(thread: Thread, state: &ThreadWait, has_stack: bool) -> u64 {
    let call = thread.0.probed_calls[0].get();
    if call.stack_pointer != 0 {
        return Place::Probe(call.point).encode();
    }
    if state.arena_link.get() != 0 {
        let arena: u64 = user(state.arena_link.get());
        let node: u32 = user(arena.wrapping_add(config!(waits.arena_current).into()));
        if node > config!(waits.arena_root) {
            return Place::Region(node).encode();
        }
    }
    stack::current(thread.0).filter(|_| has_stack).map_or(Place::Unknown, Place::Stack).encode()
}
