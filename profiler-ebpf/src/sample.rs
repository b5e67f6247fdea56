//! Samples of the time that no span has. A timer runs on each CPU; returning 0 keeps perf from taking a sample.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use ktau_common::slot::Level;
use ktau_common::stack::costs::{kernel_sample_key, sample_key};

use crate::arch::{Arch, Native};
use crate::memory::{Typed, is_user_address};
use crate::stack;
use crate::thread::Thread;

#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    // To a thread without stacks the interrupt is noise like any other, and is counted.
    let Some(thread) = Thread::current().filter(|thread| stack::is_recording(thread.0)) else {
        return 0;
    };
    let was_seen = thread.frames().disown_irq();
    let event = Typed(context.ctx.cast());
    let mut key = sample_key(event.load(Native::SAMPLE_PERIOD));
    if !is_user_address(event.load(Native::REGISTERS.instruction_pointer)) {
        if !thread.frames().wants_kernel_sample() {
            return 0;
        }
        key = kernel_sample_key(key);
    }
    if !was_seen {
        stack::enter(thread.0);
    }
    stack::add(thread.0, Level::Irq, key, 0, 0);
    0
}
