//! Marks the regions of a program for ktau, which tells for each how much of its time was user
//! code and how much was which part of the kernel.
//!
//! ```
//! #[ktau::profile]
//! fn load(path: &str) -> usize {
//!     let text = std::fs::read_to_string(path).unwrap_or_default();
//!     ktau::scope!("parse");
//!     text.lines().count()
//! }
//! # load("Cargo.toml");
//! ```
//!
//! Run the program with `sudo ktaud -- ./app`, or attach with `sudo ktaud --pid P`. Otherwise it is
//! dormant, and a region costs one load. With `PROFILEDIR` set it profiles wall time by itself.
//!
//! The library never panics, prints, changes `errno` or keeps a descriptor open.

#![warn(missing_docs)]

mod beacon;
mod diversion;
mod door;
mod enrol;
mod ffi;
mod local;
mod memory;
mod process;
mod recorder;
mod scope;
mod sys;
mod thread;

/// Makes a region of every call of a function, under the function's name.
///
/// ```
/// #[ktau::profile]
/// fn solve() {}
/// # solve();
/// ```
pub use ktau_macros::profile;
pub use scope::{Scope, Site};
