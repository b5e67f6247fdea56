//! Pausing, switching off, resetting and dumping.

use std::io;

use ktau_common::protocol::{AttachState, Op};
use ktau_core::driver::Control;

use crate::process::{self, control_page, controls};
use crate::session::{collection, local};
use crate::{runtime, sys};

/// Makes the process record for itself if nobody else is profiling it, and keep the profiles of
/// threads that end. Call it early in a program that takes [snapshots](crate::snapshot).
///
/// ```
/// ktau::collect();
/// ktau::scope!("main");
/// assert!(ktau::snapshot().find("main").is_some());
/// ```
pub fn collect() {
    if cfg!(feature = "disabled") {
        return;
    }
    collection::keep_ended_threads();
    runtime::quietly(|| {
        if control_page::is_dormant()
            && let Some(attach_state) = local::start(None)
        {
            control_page::replace(AttachState::DORMANT, attach_state);
        }
    });
}

/// Switches the recording of regions on or off, in all threads. Open regions run on, and the costs
/// of those that are not recorded stay with their callers.
///
/// ```
/// ktau::collect();
/// ktau::set_enabled(false);
/// { ktau::scope!("warm up"); }
/// ktau::set_enabled(true);
/// assert!(ktau::snapshot().find("warm up").is_none());
/// ```
pub fn set_enabled(enabled: bool) {
    controls::set_enabled(enabled);
}

/// What [`set_enabled`] or `KTAU_RECORD` last said.
///
/// ```
/// assert!(ktau::is_enabled());
/// ```
pub fn is_enabled() -> bool {
    controls::is_enabled()
}

/// Stops this thread's clock. Until [`resume`], its time and kernel events are part of no cost,
/// and regions that start are not recorded. Pauses do not nest.
///
/// ```
/// ktau::scope!("benchmark");
/// ktau::pause();
/// let input = vec![0_u8; 1 << 20];
/// ktau::resume();
/// # drop(input);
/// ```
pub fn pause() {
    set_paused(true);
}

/// Ends a [`pause`], which has an example.
pub fn resume() {
    set_paused(false);
}

fn set_paused(paused: bool) {
    runtime::at_boundary(|recorder| {
        if recorder.engine().is_paused() != paused {
            recorder.control(if paused { Control::Pause } else { Control::Resume });
        }
    });
}

/// Forgets all figures so far. Open regions stay open, as calls that begin now. Other threads
/// follow at their next start or stop.
///
/// ```
/// ktau::collect();
/// ktau::scope!("main");
/// { ktau::scope!("warm up"); }
/// ktau::reset();
/// let snapshot = ktau::snapshot();
/// assert!(snapshot.find("main").is_some() && snapshot.find("warm up").is_none());
/// ```
pub fn reset() {
    if control_page::is_dormant() {
        return;
    }
    controls::request_reset();
    runtime::quietly(collection::forget_ended_threads);
}

/// Writes the profile so far, with open regions counted up to now, to `PROFILEDIR` or else to
/// `ktau-out`.
///
/// # Errors
///
/// If the files cannot be written, or the process is not recording. Under ktaud this only asks
/// for a snapshot, which ktaud writes a moment later.
///
/// ```no_run
/// ktau::collect();
/// ktau::dump()?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn dump() -> io::Result<()> {
    if !cfg!(feature = "disabled")
        && control_page::attach_state().is_from_daemon()
        && !process::is_sandboxed()
    {
        sys::mark(Op::Dump, 0);
        return Ok(());
    }
    if cfg!(feature = "disabled")
        || control_page::attach_state().token() != AttachState::LOCAL.token()
    {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "ktau is not recording"));
    }
    runtime::quietly(local::dump)
}
