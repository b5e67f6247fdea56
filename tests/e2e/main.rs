//! End-to-end tests, a module for each topic. `cargo xtask test` builds what they need and runs
//! them as root; `tests/src/lib.rs` describes the harness.

mod attach;
mod cluster;
mod command_line;
mod compatibility;
mod counters;
mod docs;
mod durability;
mod endings;
mod family;
mod groups;
mod guest;
mod harness;
mod host;
mod hot_path;
mod library;
mod limits;
mod linking;
mod namespaces;
mod network;
mod oddities;
mod output;
mod probes;
mod rust;
mod sandbox;
mod security;
mod serve;
mod serve_traces;
mod stacks;
mod tail;
mod top;
mod traces;
mod unruly;
mod whole;
mod witnesses;
