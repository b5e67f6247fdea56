//! Remembers what all threads did in the last seconds, and writes it out around a slow call or wait.
//!
//! Kernel spans come from the stream, long waits with their wakers from the session's worker, and
//! calls from a trace that goes to no file.

mod calls;
mod capture;
mod firings;
mod recent;
mod watcher;

pub use self::watcher::TriggerSetup;
pub(super) use self::watcher::Triggers;
