//! What ktau's eBPF programs, daemon and client agree on.
//!
//! [`accounting`] turns kernel events into kernel spans, which a [`slot`] adds up. Both are plain
//! code with no kernel in it, so host tests drive exactly what the eBPF programs run.

#![no_std]
#![cfg_attr(target_arch = "bpf", feature(core_intrinsics), expect(internal_features))]

pub mod accounting;
pub mod arch;
pub mod blame;
pub mod config;
pub mod group;
pub mod id;
pub mod key;
pub mod message;
mod ordering;
pub mod protocol;
pub mod shared;
pub mod slot;
pub mod stack;
pub mod task;
pub mod wait;
