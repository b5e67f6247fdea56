//! The switches that apply to all threads.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use ktau_common::protocol::AttachState;

use super::{control_page, identity, threads};

static IS_ENABLED: AtomicBool = AtomicBool::new(true);
static RESETS: AtomicU32 = AtomicU32::new(0);

pub fn set_enabled(enabled: bool) {
    if IS_ENABLED.swap(enabled, SeqCst) != enabled {
        alert_threads();
    }
}

pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// Each thread obeys at its next boundary.
pub fn request_reset() {
    RESETS.fetch_add(1, SeqCst);
    alert_threads();
}

pub fn resets() -> u32 {
    RESETS.load(Relaxed)
}

/// Gives the control page a value of the same session that no thread's gate holds, so that each
/// thread looks at the controls before it records again.
pub(super) fn alert_threads() {
    /// An attach state has this many forms.
    const FORMS: usize = 128;
    loop {
        let old = control_page::attach_state();
        if control_page::is_dormant() || old == AttachState::FRESH {
            return;
        }
        let is_held = |attach_state: &AttachState| {
            threads::entries().any(|thread| thread.noticed.load(Relaxed) == attach_state.0)
        };
        let forms =
            std::iter::successors(Some(old.forked()), |attach_state| Some(attach_state.forked()));
        let new = forms
            .take(FORMS - 1)
            .find(|attach_state| !is_held(attach_state))
            .unwrap_or(old.forked());
        if control_page::replace(old, new) {
            return identity::remember_attach_state();
        }
    }
}
