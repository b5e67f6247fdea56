//! Decides with one comparison whether a thread may take the fast path.
//!
//! An open gate holds the attach state that the thread records under. So it differs from the
//! control page after a fork, a detach, a new attach or a change of controls, and in every other
//! state.

use std::cell::Cell;
use std::sync::atomic::{Ordering, compiler_fence};

use ktau_common::protocol::AttachState;

use crate::recorder::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateState {
    /// The thread has to find out whether it records.
    Closed,
    /// It has a recorder for this attach state. A gate keeps of the path only whether it is fast.
    Open(AttachState, Path),
    /// The library is running, and a signal handler must not come in a second time.
    Busy { stack_pointer: u64 },
    /// The library is in code that may call the allocator, whose regions are not the program's.
    Muted,
}

/// A [`GateState`] in one word, so that a signal handler never sees half of a change.
pub struct Gate(Cell<u64>);

/// The two bits above [`AttachState::LARGEST`].
const BUSY: u64 = 1 << 63;
const SLOW: u64 = 1 << 62;
/// No attach state has this token.
const CLOSED: u64 = AttachState::FIRST_TOKEN as u64 - 1;
const MUTED: u64 = BUSY | SLOW;

impl Gate {
    pub const fn closed() -> Self {
        Self(Cell::new(CLOSED))
    }

    #[inline(always)]
    pub fn is_open_for_fast_path(&self, attach_state: AttachState) -> bool {
        self.0.get() == attach_state.0
    }

    #[inline(always)]
    pub fn is_open(&self, attach_state: AttachState) -> bool {
        self.0.get() & !SLOW == attach_state.0
    }

    /// Whether the library is running on this thread, or was until a signal handler jumped away.
    pub fn is_taken(&self) -> bool {
        matches!(self.get(), GateState::Busy { .. } | GateState::Muted)
    }

    pub fn get(&self) -> GateState {
        match self.0.get() {
            CLOSED => GateState::Closed,
            MUTED => GateState::Muted,
            word if word & BUSY != 0 => GateState::Busy { stack_pointer: word & !BUSY },
            word if word & SLOW != 0 => GateState::Open(AttachState(word & !SLOW), Path::Slow),
            word => GateState::Open(AttachState(word), Path::Fast),
        }
    }

    #[inline(always)]
    pub fn set(&self, state: GateState) {
        compiler_fence(Ordering::SeqCst);
        self.0.set(match state {
            GateState::Closed => CLOSED,
            GateState::Open(attach_state, Path::Fast) => attach_state.0,
            GateState::Open(attach_state, Path::Traced | Path::Slow) => attach_state.0 | SLOW,
            GateState::Busy { stack_pointer } => BUSY | stack_pointer,
            GateState::Muted => MUTED,
        });
        compiler_fence(Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_gate_lets_its_own_attach_state_in() {
        let ours = AttachState::new(99, 7, true);
        let others = [AttachState::FRESH, AttachState::DORMANT, AttachState::LOCAL, ours.forked()];
        let (fast, slow) = (GateState::Open(ours, Path::Fast), GateState::Open(ours, Path::Slow));
        let busy = GateState::Busy { stack_pointer: 0x7ffd_0000_1230 };
        for state in [GateState::Closed, fast, slow, busy, GateState::Muted] {
            let gate = Gate::closed();
            gate.set(state);
            assert_eq!(gate.get(), state);
            assert_eq!(gate.is_open_for_fast_path(ours), state == fast);
            assert_eq!(gate.is_open(ours), state == fast || state == slow);
            assert!(!others.iter().any(|&other| gate.is_open(other)), "{state:?}");
        }
    }
}
