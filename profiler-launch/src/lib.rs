//! What the two collectors, `ktaud` and `ktau run`, have in common.
//!
//! Both take the same [`options`], of which a session is told the [`recording`]. Both launch a
//! [`child`], pass [`signals`] on to it, and ask for snapshots on one [`schedule`]. The
//! [`publisher`] writes those to a [`destination`], beside the [`trace_file`], or shows them
//! [`live`] to `ktau top`. [`service`] is how the second collector talks to `ktaud serve`.

pub mod child;
pub mod destination;
pub mod history;
mod inheritance;
pub mod instrument;
pub mod live;
pub mod manual;
pub mod options;
mod preload;
pub mod publisher;
pub mod recording;
pub mod schedule;
pub mod service;
pub mod signals;
pub mod tools;
pub mod trace_file;

/// The status for a collector's own failures, as with `env` and `timeout`.
pub const FAILURE: u8 = 125;
