//! ktau's eBPF programs: a file for each source of events.
//!
//! They only find the thread and decode the event. The arithmetic is in
//! [`ktau_common::accounting`].

#![no_std]
#![no_main]

mod adopt;
mod arch;
mod client;
mod counters;
mod culprit;
mod fault;
mod interrupt;
mod kernel;
mod life;
mod maps;
mod network;
mod probe;
mod sched;
mod signal;
mod syscall;
mod thread;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that can get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
