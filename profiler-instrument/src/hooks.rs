//! What a stub calls, with all registers saved, for whatever is not the usual entry or exit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_core::format::patch_plan::Hook;

use crate::calls::Call;
use crate::library::{self, ktau};
use crate::pages::PAGE;
use crate::thread::Thread;

/// The start and the end of the trampolines of the file that holds libktau, if it has any.
pub static NEIGHBOURS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

const HOOKS: [Hook; Hook::COUNT] = [Hook::Enter, Hook::Leave, Hook::Resume];
/// What a stub passes in place of a [`Hook`] if only the deferred calls remain.
pub const NO_HOOK: u8 = Hook::COUNT as u8;

/// `trampoline` is an address in the one that has called.
pub extern "C" fn in_general(hook: u8, key: u64, stack_pointer: usize, trampoline: usize) {
    let (thread, call) = (Thread::current(), Call { stack_pointer, key });
    let mut hook = HOOKS.get(usize::from(hook)).copied();
    if thread.busy_at() != 0 {
        let Some(hook) = hook else { return };
        if is_for_ktau(thread, hook, call, trampoline) {
            return;
        } else if stack_pointer < thread.busy_at() || (ktau().is_on_alternate_stack)() {
            return thread.deferred.add(hook, call);
        }
        // A signal handler has jumped out of the hook that it interrupted.
        thread.own_below.set(0);
        (ktau().recover)();
    } else if hook == Some(Hook::Enter) && !library::get().is_in_program && has_own_caller(call) {
        // libktau also runs outside the hooks, for marked regions and at a fork.
        return;
    }
    while hook.is_some() || !thread.deferred.is_empty() {
        thread.set_busy_at(stack_pointer);
        // SAFETY: the thread is busy.
        let calls = unsafe { thread.calls() };
        let mut record = |hook, call: Call, in_handler| match hook {
            _ if thread.has_ended() => {}
            Hook::Enter => calls.enter(call, in_handler),
            Hook::Leave => calls.leave(call),
            Hook::Resume if in_handler => {}
            Hook::Resume => calls.unwind_below(call.stack_pointer),
        };
        let lost = thread.deferred.take(|hook, call| record(hook, call, true));
        if lost > 0 {
            (ktau().count_reentered)(lost);
        }
        if let Some(hook) = hook.take() {
            record(hook, call, false);
        }
        thread.set_busy_at(0);
    }
}

/// Within a hook, tells what ktau calls, such as `memcpy`, from what a signal handler calls. It must
/// call nothing of libc itself.
fn is_for_ktau(thread: &Thread, hook: Hook, call: Call, trampoline: usize) -> bool {
    if call.stack_pointer < thread.own_below.get() {
        return true;
    }
    // A program with its own copy of libktau calls its own functions from the same file.
    let is_neighbour =
        (NEIGHBOURS[0].load(Relaxed)..NEIGHBOURS[1].load(Relaxed)).contains(&trampoline);
    if hook == Hook::Resume || is_neighbour {
        return false;
    }
    let is_own = has_own_caller(call);
    if is_own {
        thread.own_below.set(if hook == Hook::Enter { call.stack_pointer } else { 0 });
    }
    is_own
}

/// At an entry and at an exit, the stack pointer points to the return address.
fn has_own_caller(Call { stack_pointer, .. }: Call) -> bool {
    // A fiber may begin at the very end of its stack.
    if stack_pointer.is_multiple_of(PAGE) || !stack_pointer.is_multiple_of(size_of::<usize>()) {
        return false;
    }
    // SAFETY: the word lies in the same page as the top of the stack.
    let caller = unsafe { *(stack_pointer as *const usize) };
    let [library, this] = &library::get().own_code;
    library.contains(&caller) || this.contains(&caller)
}
