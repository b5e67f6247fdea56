//! The handlers of `pthread_atfork`. A raw `clone` runs none, and its child notices at its gate.

use std::mem::ManuallyDrop;

use ktau_common::task::TaskOptions;
use ktau_core::engine::{Engine, INITIAL_BYTES};
use ktau_core::os::arch::{Arch, Native};

use super::entry::at_boundary;
use super::gate::GateState;
use super::state::State;
use crate::process::memory::PrivateMemory;
use crate::process::{self, control_page, identity, process_slot, threads};
use crate::recorder::Recorder;
use crate::session::attach;
use crate::sys::SignalsBlocked;

pub extern "C" fn before() {
    let attach_state = control_page::attach_state();
    if !identity::is_armed() && attach_state.is_from_daemon() && attach_state.follows() {
        // Woken, with no region since. Through a slot, each child sees at once if the daemon is
        // gone.
        at_boundary(|_| {});
    }
    identity::remember_attach_state();
    let state = State::get();
    if state.registration.get().is_some_and(|it| it.reply.options.contains(TaskOptions::INCLUDE))
        && !process::is_sandboxed()
    {
        // The parent runs on after the fork, so the child could not copy shared memory in time.
        let copy = at_boundary(|recorder| recorder.own_work(copy_of)).flatten();
        state.copy_for_child.set(copy.map(ManuallyDrop::new));
    }
}

fn copy_of(recorder: &mut Recorder) -> Option<Engine<PrivateMemory>> {
    let memory = PrivateMemory::new(recorder.engine().bytes().len() + INITIAL_BYTES)?;
    let mut copy = Engine::new(memory, 0)?;
    copy.continue_from(recorder.engine())?;
    Some(copy)
}

pub extern "C" fn in_parent() {
    if let Some(copy) = State::get().copy_for_child.take() {
        at_boundary(|recorder| recorder.own_work(|_| drop(ManuallyDrop::into_inner(copy))));
    }
}

/// Registers at once, so that the open calls are the child's even if it reaches no boundary, and so
/// that a seccomp filter of the child's is not announced in its parent's first slot.
///
/// # Safety
///
/// The calling thread must be the only one, in a process that has just been forked.
pub unsafe extern "C" fn in_child() {
    let state = State::get();
    if !identity::is_armed() {
        return;
    }
    // SAFETY: the caller vouches for it.
    unsafe { identity::in_child() };
    // A signal handler has forked in the middle of the library, which must find its memory again.
    if state.gate.is_taken() {
        return;
    }
    let was_recording = state.registration.get().is_some();
    if was_recording || process_slot::get(state.muted(attach::settled_state)).is_some() {
        state.open_gate(Native::stack_pointer());
        state.gate.set(GateState::Closed);
    }
    if !was_recording && !process::is_sandboxed() && !control_page::is_dormant() {
        let _blocked = SignalsBlocked::for_own_work();
        // SAFETY: this is the only thread, and it has no recorder of its parent's.
        unsafe { threads::release_inherited() };
    }
}
