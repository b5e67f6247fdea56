//! The library's constructor and destructor.

use ktau_common::protocol::AttachState;

use super::entry::at_boundary;
use super::state::State;
use super::{exit, exit_key, fork};
use crate::process::{control_page, permanent};
use crate::session::local;
use crate::sys;

// The priorities run the constructor before the program's own, and the destructor after them. The
// control page refers to the symbol, so that a static link takes this object file.
std::arch::global_asm!(
    ".pushsection .init_array.00100, \"aw\", @init_array",
    ".balign 8",
    ".globl __ktau_constructor",
    ".hidden __ktau_constructor",
    "__ktau_constructor: .quad {load}",
    ".popsection",
    ".pushsection .fini_array.00100, \"aw\", @fini_array",
    ".balign 8",
    ".quad {unload}",
    ".popsection",
    load = sym on_load,
    unload = sym on_unload,
);

extern "C" fn on_load() {
    sys::keeping_errno(|| {
        permanent::find_objects();
        exit_key::create(exit::on_thread_exit);
        // SAFETY: the handlers are in this library, and libc forgets them if it is unloaded.
        unsafe {
            libc::pthread_atfork(Some(fork::before), Some(fork::in_parent), Some(fork::in_child))
        };
    });
    // Registering now gives the process its first slot before it can install a seccomp filter.
    at_boundary(|_| {});
}

extern "C" fn on_unload() {
    exit_key::delete();
    if control_page::attach_state().token() == AttachState::LOCAL.token() {
        State::get().muted(local::write);
    }
}
