//! Records stacks and command lines. [`ktau_common::stack`] tells how the kernel's side works.
//!
//! The [`Recorder`] runs on the tracker's thread, and only sorts the kernel's records by session.
//! Each session has a worker thread, which opens the processes' files, unwinds, and adds up costs
//! by paths of frames. The session's aggregator names the frames.

mod code;
mod command_line;
mod files;
mod interpreter;
mod paths;
mod process;
mod record;
mod recorder;
mod sleeper;
mod worker;

pub use self::recorder::Recorder;
