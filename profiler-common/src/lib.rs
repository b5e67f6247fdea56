//! What ktau's eBPF programs, daemon and client agree on.

#![no_std]

pub mod group;
pub mod key;
