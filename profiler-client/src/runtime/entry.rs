//! The ways into the calling thread's recorder.

use ktau_common::protocol::AttachState;
use ktau_core::os::arch::{Arch, Native};

use super::gate::GateState;
use super::state::State;
use crate::process::control_page;
use crate::recorder::{Path, Recorder};
use crate::sys;

/// Tries one of the recorder's `try_` steps. If that declines, the caller goes on with
/// [`with_recorder`], out of line, so that the usual start or stop calls nothing.
#[inline(always)]
pub fn quickly(step: impl FnOnce(&mut Recorder) -> bool) -> bool {
    quickly_with(State::get(), step)
}

/// [`quickly`], for a caller that has the thread's state at hand.
#[inline(always)]
pub fn quickly_with(state: &State, step: impl FnOnce(&mut Recorder) -> bool) -> bool {
    let attach_state = control_page::attach_state();
    !cfg!(feature = "disabled")
        && state.gate.is_open_for_fast_path(attach_state)
        // SAFETY: the gate is open.
        && unsafe { inside(state, attach_state, |recorder| (step(recorder), Path::Fast)) }
}

/// Runs `work` between boundaries, if this thread has a recorder or can get one.
#[inline(always)]
pub fn with_recorder<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if cfg!(feature = "disabled") {
        return None;
    }
    let (state, mut attach_state) = (State::get(), control_page::attach_state());
    if !state.gate.is_open(attach_state) {
        attach_state = state.open_gate(Native::stack_pointer())?;
    }
    let work = |recorder: &mut Recorder| (sys::unsanitized(|| work(recorder)), recorder.path());
    // SAFETY: the gate is open, or `open_gate` has found the recorder.
    Some(unsafe { inside(state, attach_state, work) })
}

/// Charges everything up to now and then runs `work`, if this thread is recording.
#[inline(always)]
pub fn at_boundary<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    with_recorder(|recorder| recorder.at_boundary(work)).flatten()
}

/// [`at_boundary`], of which only the test for a dormant process is inline.
#[inline(always)]
pub fn if_awake(work: impl FnOnce(&mut Recorder)) {
    #[inline(never)]
    fn awake(work: impl FnOnce(&mut Recorder)) {
        at_boundary(work);
    }
    if !control_page::is_dormant() {
        awake(work);
    }
}

/// Runs `work`, which may allocate, as ktau's own work, if this thread is recording.
pub fn unrecorded<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    at_boundary(|recorder| recorder.own_work(|recorder| muted(|| work(recorder))))
}

/// Like [`unrecorded`], and runs `work` even if this thread is not recording.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let mut work = Some(work);
    let done = unrecorded(|_| work.take().map(|work| work())).flatten();
    match (done, work) {
        (Some(result), _) => result,
        (None, Some(work)) => muted(work),
        // SANITY: the work is taken only to be run, which gives a result.
        (None, None) => unreachable!(),
    }
}

/// Runs `work`, which may allocate, from within a recorder's own work.
pub fn muted<T>(work: impl FnOnce() -> T) -> T {
    State::get().muted(work)
}

/// Runs `work` with the gate busy, and then opens that for the path that `work` names.
///
/// # Safety
///
/// The thread must have a recorder that nothing is using.
#[inline(always)]
unsafe fn inside<T>(
    state: &State,
    attach_state: AttachState,
    work: impl FnOnce(&mut Recorder) -> (T, Path),
) -> T {
    state.gate.set(GateState::Busy { stack_pointer: Native::stack_pointer() });
    // SAFETY: the caller vouches for the recorder, and the gate keeps everybody else out.
    let (result, path) = work(unsafe { (*state.recorder.get()).as_mut().unwrap_unchecked() });
    state.gate.set(GateState::Open(attach_state, path));
    result
}
