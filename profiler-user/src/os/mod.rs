//! The machine, its users, and the daemon's own signals and resources.

pub mod host;
pub mod resources;
pub mod signals;
pub mod user;
