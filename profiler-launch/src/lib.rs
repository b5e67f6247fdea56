//! What the two collectors, `ktaud` and `ktau run`, have in common.
//!
//! Both take the same [`options`], launch a [`child`], pass [`signals`] on to it, show a [`live`]
//! profile to `ktau top`, and write to a [`destination`]. [`service`] is how the second talks to
//! `ktaud serve`.

pub mod child;
pub mod destination;
pub mod live;
pub mod manual;
pub mod observe;
pub mod options;
pub mod service;
pub mod signals;

/// The status for a collector's own failures, as with `env` and `timeout`.
pub const FAILURE: u8 = 125;
