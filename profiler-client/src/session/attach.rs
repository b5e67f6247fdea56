//! Decides whom the process records for, and gets each thread its memory from there.

use ktau_common::protocol::{AttachState, RegisterReply};

use super::{discovery, local, register};
use crate::process::memory::ThreadMemory;
use crate::process::{control_page, identity, spares};

/// The attach state, after dealing with a start-up or a fork if there has been one.
pub fn settled_state() -> AttachState {
    if !identity::settle_if_forked()
        && control_page::replace(AttachState::FRESH, AttachState::DORMANT)
        && let Some(attach_state) = discovery::ask().or_else(local::configure)
    {
        control_page::replace(AttachState::DORMANT, attach_state);
    }
    control_page::attach_state()
}

/// What the calling thread needs to record. Call with signals blocked for own work.
pub fn register_thread(attach_state: AttachState) -> Option<(ThreadMemory, RegisterReply)> {
    if !attach_state.is_from_daemon() {
        local::register_thread()
    } else {
        spares::take(attach_state).or_else(|| register::request(attach_state))
    }
}
