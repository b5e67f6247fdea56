//! What a session profiles, as far as that is known before it begins.

use std::ffi::OsString;

pub enum Subject {
    /// A command that has yet to be executed.
    Command(Vec<OsString>),
    /// The processes that were named, or a cgroup's present ones.
    Running(Vec<u32>),
}
