//! Pausing, switching off, resetting and dumping.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use ktau_common::protocol::Ticket;

use crate::{beacon, collection, local, memory, process, thread};

static IS_ENABLED: AtomicBool = AtomicBool::new(true);
static RESETS: AtomicU32 = AtomicU32::new(0);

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
    thread::quietly(|| {
        if beacon::is_dormant()
            && let Some(ticket) = local::start(None)
        {
            beacon::replace(Ticket::DORMANT, ticket);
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
    if IS_ENABLED.swap(enabled, SeqCst) != enabled {
        alert_threads();
    }
}

/// What [`set_enabled`] or `KTAU_RECORD` last said.
///
/// ```
/// assert!(ktau::is_enabled());
/// ```
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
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
    thread::at_boundary(|recorder| {
        if recorder.engine.is_paused() != paused {
            recorder.own_work(|engine| engine.set_paused(paused));
            recorder.refresh_policy();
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
    if beacon::is_dormant() {
        return;
    }
    RESETS.fetch_add(1, SeqCst);
    alert_threads();
    thread::quietly(collection::forget_ended_threads);
}

pub(crate) fn resets() -> u32 {
    RESETS.load(Relaxed)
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
    if !cfg!(feature = "disabled") && beacon::ticket().is_from_daemon() && !process::is_sandboxed()
    {
        crate::sys::mark(ktau_common::protocol::Op::Dump, 0);
        return Ok(());
    }
    if cfg!(feature = "disabled") || beacon::ticket().token() != Ticket::LOCAL.token() {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "ktau is not recording"));
    }
    thread::quietly(local::dump)
}

/// Gives the beacon a value of the same session that no thread's gate holds, so that each thread
/// looks at the controls before it records again.
fn alert_threads() {
    /// A ticket has this many forms.
    const FORMS: usize = 128;
    loop {
        let old = beacon::ticket();
        if beacon::is_dormant() || old == Ticket::FRESH {
            return;
        }
        let is_held = |ticket: &Ticket| {
            memory::registrations().any(|thread| thread.noticed.load(Relaxed) == ticket.0)
        };
        let forms = std::iter::successors(Some(old.forked()), |ticket| Some(ticket.forked()));
        let new = forms.take(FORMS - 1).find(|ticket| !is_held(ticket)).unwrap_or(old.forked());
        if beacon::replace(old, new) {
            return process::before_fork();
        }
    }
}
