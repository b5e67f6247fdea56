//! The one way from call events to a thread's profile.
//!
//! The linked client, ktaud's probes and replay each turn what they see into [`CallEvent`]s. A
//! [`Driver`] applies those to an engine, and a [`ThreadBuilder`] makes a thread of the result. So
//! equal events give equal profiles, whoever saw them.

mod annotate;
mod apply;
mod event;
pub mod patch_interface;
mod thread_builder;
mod throttle;

pub use self::annotate::{annotated, annotations_of, move_allocations};
pub use self::apply::Driver;
pub use self::event::{CallEvent, Control};
pub use self::thread_builder::ThreadBuilder;
pub use self::throttle::Throttle;
pub use crate::engine::CallTotals;
