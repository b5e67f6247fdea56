//! End-to-end tests, a module for each topic. `cargo xtask test` builds what they need and runs
//! them as root; `tests/src/lib.rs` describes the harness.

mod attach;
mod command_line;
mod durability;
mod endings;
mod family;
mod groups;
mod guest;
mod harness;
mod host;
mod limits;
mod linking;
mod namespaces;
mod network;
mod oddities;
mod output;
mod rust;
mod sandbox;
mod security;
mod stacks;
mod tail;
mod unruly;
mod witnesses;
