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
//! The library never panics, changes `errno`, keeps a descriptor open or prints unasked. The
//! feature `disabled` compiles it out. `docs/instrumenting.md` is its manual.

#![warn(missing_docs)]
#![cfg_attr(feature = "disabled", allow(dead_code))]

// The layers, lowest first. Each imports only from those before it.
mod sys;

mod process;

mod config;

mod recorder;

mod session;

mod runtime;

mod api;

#[cfg(not(feature = "disabled"))]
mod ffi;

pub use api::allocator::Allocator;
pub use api::control::{collect, dump, is_enabled, pause, reset, resume, set_enabled};
pub use api::cost::{Cost, measure};
pub use api::scope::{Scope, Site};
pub use api::snapshot::{Call, Snapshot, snapshot, snapshot_all};
pub use api::tags::{event, flag_error, label, metadata, name_thread};
pub use api::task::{Activity, Profiled};
pub use ktau_core::Group;
pub use ktau_core::model::cost::Amount;
/// What a region stands for. It is a tag for the reader, and changes no figure.
pub use ktau_core::model::tree::FunctionKind as Kind;
/// Makes a region of every call of a function, or of each method of an `impl` block.
///
/// It takes `name` and the options of [`scope!`]. `skip` leaves a method out. An async function
/// costs what its polls do, and the time between them is shown apart.
///
/// ```
/// #[ktau::profile(name = "solver", labels = &["multigrid"])]
/// fn solve() {}
///
/// struct Cache;
///
/// #[ktau::profile]
/// impl Cache {
///     async fn fetch(&self, key: &str) -> Result<Box<dyn Send>, std::num::ParseIntError> {
///         Ok(Box::new(key.parse::<u32>()?))
///     }
///
///     #[ktau::profile(skip)]
///     fn len(&self) -> usize { 0 }
/// }
/// # solve();
/// ```
pub use ktau_macros::profile;
