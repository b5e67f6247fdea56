//! ktau's eBPF programs: a file for each source of events.
//!
//! They only find the thread and decode the event. The arithmetic is in
//! [`ktau_common::accounting`].
//!
//! The verifier walks an ordinary function anew for each way that leads to it, which makes the
//! daemon slow to start. It walks a *global* function once. That is one with `no_mangle`, which may
//! take and return integers alone.
//!
//! What a kernel may lack is mostly behind a constant of the configuration. But it refuses an
//! instruction that it does not know even where that is never reached. So the feature `baseline` makes
//! a second object, without the callbacks of `bpf_loop` and without atomic fetch-and-add.

#![no_std]
#![no_main]

mod adopt;
mod arch;
mod config;
mod control;
mod counters;
mod culprit;
mod exit_work;
mod fault;
mod follow;
mod interrupt;
mod kernel;
mod life;
mod maps;
mod memory;
mod network;
mod probe;
mod repeat;
mod run_queue;
mod sample;
mod sandbox;
mod sched;
mod signal;
mod slots;
mod stack;
mod syscall;
mod syscall_table;
mod thread;
mod vfork;
mod wait;
mod wait_state;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that can get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
