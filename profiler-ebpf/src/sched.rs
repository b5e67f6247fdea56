//! The scheduler.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::kernel::{self, KernelTask, Typed};
use crate::thread::Thread;
use crate::{counters, culprit, life};

const TASK_RUNNING: u32 = 0;
const TASK_DEAD: u32 = 0x80;

#[btf_tracepoint(function = "sched_switch")]
pub fn sched_switch(context: BtfTracePointContext) -> i32 {
    let (previous, next) = (KernelTask(Typed(context.arg(1))), KernelTask(Typed(context.arg(2))));
    let mut now_ns = 0;
    if let Some(thread) = Thread::of(previous) {
        counters::collect(thread);
        now_ns = kernel::now_ns();
        let state: u32 = context.arg(3);
        if state == TASK_DEAD {
            life::end(thread, previous, now_ns);
        } else if thread.is_counting() {
            // User code is preempted through a plain call of `schedule`, so the flag is not enough.
            let preempted = context.arg::<u8>(0) != 0 || state == TASK_RUNNING;
            thread.frames().switch_out(&thread, now_ns, preempted);
            culprit::note_queue(thread, previous);
            if preempted {
                culprit::note_holder(thread, next);
            } else if previous.state() == TASK_RUNNING {
                // A pending signal has cancelled the sleep, and no wake-up will follow.
                thread.frames().wake(now_ns);
                culprit::note_holder(thread, next);
            }
        }
    }
    let Some(thread) = Thread::of(next) else { return 0 };
    counters::restart(thread);
    if thread.is_counting() {
        if now_ns == 0 {
            now_ns = kernel::now_ns();
        }
        thread
            .frames()
            .switch_in(&thread, now_ns, |wait_ns| culprit::of(thread, previous, wait_ns));
    }
    0
}

#[btf_tracepoint(function = "sched_wakeup")]
pub fn sched_wakeup(context: BtfTracePointContext) -> i32 {
    let task = KernelTask(Typed(context.arg(0)));
    if let Some(thread) = Thread::counting(task) {
        thread.frames().wake(kernel::now_ns());
        culprit::note_holder_of_queue(thread, task);
    }
    0
}
