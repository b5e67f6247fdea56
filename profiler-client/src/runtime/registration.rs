//! Opens a thread's gate, and gives the thread a recorder first if it needs one.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use ktau_common::protocol::{AttachState, MOVE_TO_OFFERED, Op};
use ktau_common::task::TaskOptions;
use ktau_core::engine::{self, EngineLoss};

use super::exit_key;
use super::gate::GateState;
use super::state::{Registration, State};
use crate::config::settings;
use crate::process::{self, control_page, identity, threads};
use crate::recorder::Recorder;
use crate::session::{attach, collection};
use crate::sys::{self, SignalsBlocked};

/// A handler runs at least this far below the code that it interrupted: the red zone, the signal
/// frame and the floating-point state lie between them.
const SIGNAL_FRAME_BYTES: u64 = 1024;

impl Registration {
    /// A change of controls gives the attach state another form, under which a recorder goes on.
    fn serves(&self, attach_state: AttachState) -> bool {
        self.attach_state.token() == attach_state.token()
            && self.attach_state.pid() == attach_state.pid()
            && self.lineage == process::lineage()
    }
}

impl State {
    /// The attach state to record under, if the thread has a recorder for it that nothing is using.
    /// The gate is then left busy, with `entered_at` as the caller's stack pointer.
    #[cold]
    #[inline(never)]
    pub fn open_gate(&self, entered_at: u64) -> Option<AttachState> {
        let was_abandoned = match self.gate.get() {
            GateState::Muted => return None,
            GateState::Busy { stack_pointer } if !has_jumped_out(stack_pointer, entered_at) => {
                self.count_reentry();
                return None;
            }
            GateState::Busy { .. } => true,
            GateState::Closed | GateState::Open(..) => false,
        };
        let attach_state = control_page::attach_state();
        if attach_state == AttachState::DORMANT || self.refused.get() == Some(attach_state) {
            return None;
        }
        // The gate is muted no longer than it must be: after a jump out of that it stays so.
        self.gate.set(GateState::Busy { stack_pointer: entered_at });
        let settled = match self.is_registered_for(attach_state) {
            true => Some(attach_state),
            // SAFETY: the gate is busy, and whatever had made it so before will not go on.
            false => unsafe { self.settle_and_register() },
        };
        // SAFETY: as above.
        let recorder = unsafe { (*self.recorder.get()).as_mut() };
        let Some((attach_state, recorder)) = settled.zip(recorder) else {
            self.gate.set(GateState::Closed);
            return None;
        };
        if was_abandoned {
            recorder.recover();
        }
        recorder.thread_entry().noticed.store(attach_state.0, Relaxed);
        recorder.choose_path();
        Some(attach_state)
    }

    fn is_registered_for(&self, attach_state: AttachState) -> bool {
        self.registration.get().is_some_and(|it| it.serves(attach_state))
    }

    /// # Safety
    ///
    /// As for [`State::register`].
    unsafe fn settle_and_register(&self) -> Option<AttachState> {
        let attach_state = self.muted(|| {
            settings::get();
            attach::settled_state()
        });
        if !self.is_registered_for(attach_state) {
            // SAFETY: the caller vouches for it.
            unsafe { self.register(attach_state) }?;
        }
        Some(attach_state)
    }

    /// A signal handler is known to have left the library for good, however deep the stack is now.
    pub fn note_jump_out(&self) {
        if let GateState::Busy { .. } = self.gate.get() {
            self.gate.set(GateState::Busy { stack_pointer: 0 });
        }
    }

    fn count_reentry(&self) {
        // An arena that is about to be replaced may be the parent's.
        let attach_state = control_page::attach_state();
        if let Some(registration) = self.registration.get().filter(|it| it.serves(attach_state)) {
            let arena = registration.thread_entry.arena();
            // SAFETY: the arena moves only while signals are blocked.
            unsafe { engine::count_interrupting(arena, EngineLoss::Reentered) };
        }
    }

    /// Replaces the recorder, if any, by one for `attach_state`.
    ///
    /// # Safety
    ///
    /// The gate must be busy, and nothing may be using the recorder.
    unsafe fn register(&self, attach_state: AttachState) -> Option<()> {
        if attach_state == AttachState::DORMANT {
            return None;
        }
        if process::is_sandboxed() {
            self.refuse(attach_state);
            return None;
        }
        let mut blocked = SignalsBlocked::for_own_work();
        // SAFETY: the caller vouches for it.
        self.muted(|| unsafe { self.replace_recorder(attach_state) })?;
        blocked.closing_mark = Some((Op::End, MOVE_TO_OFFERED));
        // The signals that have waited come now, and their handlers may not return.
        drop(blocked);
        // SAFETY: the caller vouches for it.
        let recorder = unsafe { (*self.recorder.get()).as_mut() }?;
        sys::unsanitized(|| recorder.own_work(|_| {}));
        Some(())
    }

    /// # Safety
    ///
    /// As for [`State::take_recorder`].
    unsafe fn replace_recorder(&self, attach_state: AttachState) -> Option<()> {
        if !identity::arm(attach_state) {
            return None;
        }
        // SAFETY: the caller vouches for it.
        let previous = unsafe { self.take_recorder() };
        let is_child = previous.as_ref().is_some_and(|(_, was)| was.lineage != process::lineage());
        let parent = previous
            .as_ref()
            .filter(|(_, was)| is_child && was.attach_state.token() == attach_state.token());
        let made = self.make_recorder(attach_state, parent.map(|(recorder, _)| &**recorder));
        match previous {
            // SAFETY: only this thread came through the fork, and it has let go of its recorder.
            Some(_) if is_child => unsafe { threads::release_inherited() },
            Some((_, Registration { thread_entry, attach_state, .. })) => {
                // SAFETY: the recorder is not used again.
                collection::retire(thread_entry, attach_state, || unsafe {
                    thread_entry.release()
                });
            }
            None => {}
        }
        let Some((mut recorder, registration)) = made else {
            self.refuse(attach_state);
            return None;
        };
        exit_key::arm(1);
        recorder.start_clock();
        // SAFETY: the caller vouches for it.
        unsafe { *self.recorder.get() = Some(ManuallyDrop::new(recorder)) };
        self.registration.set(Some(registration));
        Some(())
    }

    fn make_recorder(
        &self,
        attach_state: AttachState,
        parent: Option<&Recorder>,
    ) -> Option<(Recorder, Registration)> {
        let (memory, reply) = attach::register_thread(attach_state)?;
        if reply.options.contains(TaskOptions::WAITS) {
            sys::mark(Op::ArenaLink, memory.arena.thread_entry().arena_link());
        }
        let registration = Registration {
            attach_state,
            lineage: process::lineage(),
            thread_entry: memory.arena.thread_entry(),
            reply,
        };
        let copy = self.copy_for_child.take().map(ManuallyDrop::into_inner);
        let recorder = Recorder::new(memory, &reply, |engine| match (parent, copy) {
            (Some(_), Some(copy)) => _ = engine.continue_from(&copy),
            (Some(parent), None) => _ = engine.restart_calls_of(parent.engine()),
            (None, _) => {}
        })?;
        Some((recorder, registration))
    }

    /// The thread will not try again under `attach_state`.
    pub fn refuse(&self, attach_state: AttachState) {
        // A fresh one says nothing of what the process will find.
        self.refused.set(Some(attach_state).filter(|&it| it != AttachState::FRESH));
    }
}

/// Whether a signal handler that interrupted the library at `interrupted_at` has left for good.
fn has_jumped_out(interrupted_at: u64, entered_at: u64) -> bool {
    entered_at + SIGNAL_FRAME_BYTES > interrupted_at
        && !process::is_sandboxed()
        && !sys::is_on_alternate_stack()
}
