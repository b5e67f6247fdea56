//! Notes what a thread waits for and who wakes it, and adds up its errors and its I/O. See
//! [`ktau_common::wait`].

pub mod context;
mod file;
pub mod outcome;
mod place;
mod site;
pub mod sleep;
pub mod syscall;
pub mod tables;
mod waker;
