//! What the library keeps for each thread.

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;

use ktau_common::protocol::{AttachState, RegisterReply};
use ktau_core::engine::Engine;

use super::gate::{Gate, GateState};
use crate::process::memory::PrivateMemory;
use crate::process::threads::ThreadEntry;
use crate::recorder::Recorder;
use crate::sys;

pub struct State {
    pub gate: Gate,
    /// Only whoever has made the gate busy or muted may use it. While the gate is open or busy,
    /// there is one.
    pub recorder: UnsafeCell<Option<ManuallyDrop<Recorder>>>,
    /// What the recorder was made for.
    pub registration: Cell<Option<Registration>>,
    /// The attach state under which this thread could not register.
    pub refused: Cell<Option<AttachState>>,
    /// A copy of the engine, during a fork whose child starts with its parent's figures.
    pub copy_for_child: Cell<Option<ManuallyDrop<Engine<PrivateMemory>>>>,
}

#[derive(Clone, Copy)]
pub struct Registration {
    pub attach_state: AttachState,
    pub lineage: u32,
    pub thread_entry: &'static ThreadEntry,
    pub reply: RegisterReply,
}

thread_local! {
    // It has no destructor, so it is there for as long as the thread runs any code.
    static STATE: State = const {
        State {
            gate: Gate::closed(),
            recorder: UnsafeCell::new(None),
            registration: Cell::new(None),
            refused: Cell::new(None),
            copy_for_child: Cell::new(None),
        }
    };
}

impl State {
    #[inline(always)]
    pub fn get<'a>() -> &'a Self {
        // SAFETY: the state outlives all code on this thread, and is not `Sync`.
        STATE.with(|state| unsafe { &*std::ptr::from_ref(state) })
    }

    /// Runs `work`, which may call libc, with the gate muted. That leaves it closed, unless the
    /// library was running already.
    pub fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        let after = if self.gate.is_taken() { self.gate.get() } else { GateState::Closed };
        self.gate.set(GateState::Muted);
        let result = sys::keeping_errno(|| sys::unsanitized(work));
        self.gate.set(after);
        result
    }

    /// # Safety
    ///
    /// The gate must be muted, and nothing may be using the recorder.
    pub unsafe fn take_recorder(&self) -> Option<(ManuallyDrop<Recorder>, Registration)> {
        // SAFETY: the caller vouches for it.
        unsafe { (*self.recorder.get()).take() }.zip(self.registration.take())
    }
}
