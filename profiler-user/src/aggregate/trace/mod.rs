//! Records a session's trace, from the same entries as its profile.

mod calls;
mod client;
mod events;
mod file;
mod recorder;
mod track;

pub use self::file::Outlet;
pub(super) use self::file::TraceFile;
pub(super) use self::recorder::TraceRecorder;
