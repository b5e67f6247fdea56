//! Plans the patches of `--instrument`.
//!
//! A *window* of instructions around each entry and exit is moved into a trampoline, and a jump to
//! that takes its place. The rest of the function stays where it is, and so does every return
//! address: the file's unwind tables and exception handlers remain right.
//!
//! A window may hold the target of one of the function's own jumps, which is then redirected. Any
//! other address that control may come to is *pinned*, and can only begin a window.

mod assembler;
mod handlers;
mod image;
mod imports;
mod lines;
mod patcher;
mod references;
mod refusal;
mod windows;

pub(crate) use patcher::Patcher;
pub use refusal::PatchRefusal;
