//! Gives a thread its waits, its errors and its I/O.

mod kind;
mod reasons;
mod rows;

pub use self::rows::{Setting, add_to, singles};
