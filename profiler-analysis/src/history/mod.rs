//! Reads what `ktaud --history` has kept: all of it, or a [`Window`].
//!
//! A [`Source`](crate::load::Source) on such a directory gives the sum of its window's intervals,
//! and [`Source::within`](crate::load::Source::within) gives one for a part of that window.

mod moment;
mod window;

pub use ktau_history::Interval;

pub use self::moment::{Moment, local_time};
pub use self::window::{Error, History, Window};
