//! Keeps track of the followed threads, and reports on them to their sessions' aggregators.
//!
//! This is the part that runs as root and that clients wait for. So it leaves call trees and files
//! to the aggregators, and whatever a target could make wait to the `inspector`'s threads.
//!
//! It sees the machine through two traits, `kernel::Kernel` and `host::Host`, which the tests
//! replace. `state` has the [`Tracker`] itself. Its work is in `lifecycle`, `stream`,
//! `registration`, `spares`, `inspection`, `snapshot` and `following`.

mod arena;
mod cgroups;
mod control_page;
mod discovery;
mod following;
mod host;
mod inspection;
mod inspector;
mod kernel;
mod lifecycle;
mod process;
mod registration;
mod reply;
mod sampling;
mod sampling_demand;
mod session;
mod slots;
mod snapshot;
mod spares;
mod state;
mod stream;
#[cfg(test)]
mod tests;
mod thread;

pub use ktau_common::id::SessionId;

pub use self::following::Targets;
pub use self::host::Procfs;
pub use self::session::Settings;
pub use self::state::Tracker;
