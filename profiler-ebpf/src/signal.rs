//! Signal delivery.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::memory::Address;
use crate::stack;
use crate::thread::Thread;

const SIGKILL: u32 = 9;
const SIG_IGN: u64 = 1;

#[btf_tracepoint(function = "signal_deliver")]
pub fn signal_deliver(context: BtfTracePointContext) -> i32 {
    let Some(thread) = Thread::current() else { return 0 };
    let signal = context.arg(0);
    // The kernel ends the other threads of an exiting process this way, though nobody sent it.
    if signal != SIGKILL {
        stack::signal(thread.0);
        let handler: u64 = Address(context.arg(2)).field(0);
        thread.frames().signal(&thread, signal, handler > SIG_IGN);
    }
    0
}
