//! Whom the process records for: a daemon that it finds and registers with, or itself.

pub mod attach;
pub mod collection;
mod daemon;
mod discovery;
pub mod local;
mod register;
