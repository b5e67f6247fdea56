//! CPython 3.9 to 3.14: finds it in a file, and knows its layout.
//! [`ktau_common::stack::python`] reads the frames.

mod detect;
mod layouts;
mod memory;

pub use self::detect::{Python, UnknownPython};
pub(crate) use self::memory::{FileMemory, ProcessMemory};
