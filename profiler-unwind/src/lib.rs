//! Unwinds copied stacks, and names their frames.
//!
//! Nothing here needs root or touches a running process. Files and stacks may be hostile: damage
//! gives a shorter stack or a frame without a name. Each table of a file is read when it is first
//! needed.
//!
//! | To get | Call |
//! |---|---|
//! | a file of code | [`Object::new`], or [`Object::vdso`] |
//! | a process's code | [`AddressSpace::map`] for each mapping |
//! | frames, and where their return addresses lay | [`Unwinder::unwind`] |
//! | the frames of a Go program | [`Unwound::continue_by_frame_pointers`] after that |
//! | the frames of CPython | [`Object::python`], and [`Python::weave`] after unwinding |
//! | names, with inlined functions | [`Object::names`]; for generated code, [`PerfMap::name`] |
//!
//! An *address* in an [`Object`] is a virtual address as its file states it. Adding the *bias* of
//! a mapping gives the address in the process.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arch;
mod cfi;
mod frame;
mod go;
mod names;
mod object;
mod python;
mod python_frames;
mod registers;
mod rule;
mod space;
mod unwind;

pub use crate::frame::Frame;
pub use crate::names::{Debuginfod, Name, PerfMap, Runtime};
pub use crate::object::Object;
pub use crate::python::{Python, UnknownPython};
pub use crate::python_frames::UNREAD_PYTHON_FRAME;
pub use crate::registers::Registers;
pub use crate::space::AddressSpace;
pub use crate::unwind::{LargeFrame, MAX_FRAMES, Place, StackCopy, Unwinder, Unwound};
