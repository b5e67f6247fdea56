//! A thread's way from its first region to its end, through forks and changes of daemon.

mod entry;
mod exit;
mod exit_key;
mod fork;
mod gate;
#[cfg(not(feature = "disabled"))]
mod load;
mod registration;
mod state;

#[cfg_attr(feature = "disabled", allow(unused_imports))]
pub use self::entry::{at_boundary, if_awake, muted, quickly, quietly, unrecorded, with_recorder};
#[cfg(not(feature = "disabled"))]
pub use self::{entry::quickly_with, state::State};
