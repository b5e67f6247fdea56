//! `ktaud`: loads the eBPF programs, follows processes, and writes their profiles.
//!
//! The modules are layers, and each imports only from those before it:
//!
//! 1. `log`, `os`, `arch`, `model` and `bpf`, which holds the programs and their maps.
//! 2. `tracker` follows threads and answers clients, `aggregate` makes a profile of what the
//!    tracker reports, and `probes` places uprobes. They share `model`, and do not know each other.
//! 3. `session` assembles those into one profile in the making.
//! 4. [`commands`] is the command line, and what each command does.

mod aggregate;
mod arch;
mod bpf;
pub mod commands;
mod log;
mod model;
mod os;
mod probes;
mod session;
mod stacks;
mod tracker;
mod waits;
