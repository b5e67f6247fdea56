//! What `ktaud --history` and `--trigger` keep in an output directory.
//!
//! ```text
//! ktau.TAG.HOST.history                        locked by the ktaud that writes this host's history
//! ktau.TAG.HOST.FIRST-LAST.START-END.interval  what happened between two Unix times, in ns
//! ktau.TAG.HOST.END.capture                    the seconds around a trigger, event by event
//! ```
//!
//! Intervals are numbered, and a file that joins several has the first and the last number. It is
//! written before its parts are removed, so after a kill a part may lie beside it, and is ignored.

#![forbid(unsafe_code)]

pub mod capture;
mod container;
mod error;
mod interval;
mod store;
mod sum;
mod thinning;

pub use self::error::Error;
pub use self::interval::{Interval, list};
pub use self::store::{Retention, SMALLEST_SIZE, Store, run_to_continue};
pub use self::sum::{Limits, Sum};
