//! Keeps each CPU's log of turns, and settles waits against it. See [`ktau_common::blame`].

use ktau_common::id::Handle;
use ktau_common::key::culprit::{IDLE, THROTTLED, UNNAMED};
use ktau_common::task::Cpu;

use crate::config::config;
use crate::kernel::KernelTask;
use crate::memory::Address;
use crate::repeat::{Next, repeat};
use crate::thread::Thread;
use crate::{culprit, maps};

/// No cgroup is throttled for less, so shorter waits are spared the question.
const SHORTEST_THROTTLE_NS: u64 = 50_000;
const LONGEST_WAKEUP_NS: u64 = 100_000;

/// The thread, which is `task`, begins to wait for the CPU of that number.
#[inline(always)]
pub fn join(thread: Thread, task: KernelTask, number: u32, now_ns: u64) {
    let (Some(cpu), Some(handle)) = (maps::cpu(number), thread.0.handle.get()) else { return };
    thread.0.awaited_cpu.set(number + 1);
    cpu.log.join(&thread.0.waiter, handle);
    thread.0.joined_ns.set(now_ns);
    thread.0.joined_scheduler_ns.set(task.scheduler_clock_ns());
    if config!(offsets.cfs_rq_throttled_time) != 0 {
        let queue = task.0.follow(config!(offsets.task_cfs_rq));
        thread.0.queue.set(queue.untyped().0);
        thread.0.queue_throttled_ns.set(queue.field(config!(offsets.cfs_rq_throttled_time)));
    }
}

#[inline(always)]
pub fn leave(thread: Thread) {
    if let (Some(cpu), Some(handle)) = (awaited_by(thread), thread.0.handle.get()) {
        thread.0.awaited_cpu.set(0);
        cpu.log.leave(handle);
    }
}

#[inline(always)]
pub fn awaited_by(thread: Thread) -> Option<&'static Cpu> {
    maps::cpu(thread.0.awaited_cpu.get().checked_sub(1)?)
}

/// When the wait of a thread that gets its CPU at `now_ns` is taken to end.
///
/// If a wake-up leads straight to a switch, the scheduler does not read its clock again, and so
/// bills the way there to the thread that it has woken. That is some microseconds each time, and a
/// good part of the CPU time of a thread that mostly sleeps. Doing likewise keeps the time on the
/// CPU equal to the thread's CPU clock. A longer delay is a wait, whatever the scheduler calls it.
#[inline(always)]
pub fn end_of_wait_ns(thread: Thread, task: KernelTask, now_ns: u64) -> u64 {
    let (joined_ns, scheduler_ns) = (thread.0.joined_ns.get(), task.scheduler_clock_ns());
    let is_billed = scheduler_ns != 0 && scheduler_ns == thread.0.joined_scheduler_ns.get();
    if is_billed && now_ns.wrapping_sub(joined_ns) < LONGEST_WAKEUP_NS { joined_ns } else { now_ns }
}

/// Logs that `holder` has had the CPU until now. Call it with that CPU's run-queue lock.
///
/// Returns a waiter to pass to [`settle_if_lagging`].
#[inline(never)]
pub fn end_turn(cpu: &Cpu, holder: KernelTask, now_ns: u64) -> Option<Handle> {
    if cpu.unseen_switch_ns.get() != 0 {
        cpu.log.end_turn(cpu.before_unseen_switch.get(), cpu.unseen_switch_ns.get());
        cpu.unseen_switch_ns.set(0);
    }
    // If another task was last seen to get the CPU, nobody knows when this one did.
    let was_seen = cpu.running.get() == holder.address() || cpu.running.get() == 0;
    cpu.log.end_turn(if was_seen { culprit::id_of(holder, cpu) } else { UNNAMED }, now_ns)
}

#[inline(always)]
pub fn begin_turn(cpu: &Cpu, task: KernelTask) {
    cpu.running.set(task.address());
    cpu.running_pid.set(task.pid());
}

/// `task` has just got the CPU, and the switch was not seen. This has no lock, and so leaves the
/// log to the next [`end_turn`]. Returns the culprit of the turn that has ended.
#[inline(always)]
pub fn begin_unseen_turn(cpu: &Cpu, task: KernelTask, now_ns: u64) -> u32 {
    let was_idle = cpu.running.get() != 0 && cpu.running_pid.get() == 0;
    let before = if was_idle && cpu.unseen_switch_ns.get() == 0 { IDLE } else { UNNAMED };
    if cpu.log.has_waiters() {
        cpu.before_unseen_switch.set(before);
        cpu.unseen_switch_ns.set(now_ns);
    }
    begin_turn(cpu, task);
    before
}

/// Records a wait so far, before the log wraps around its beginning.
#[inline(always)]
pub fn settle_if_lagging(cpu: &Cpu, number: u32, handle: Handle, now_ns: u64) {
    // The daemon may have stopped following it in the middle of its wait.
    let waiter = maps::task(handle).and_then(|task| Thread::with_tid(task.kernel_tid.get()));
    match waiter.filter(|waiter| waiter.0.handle.get() == Some(handle)) {
        Some(waiter) if waiter.0.awaited_cpu.get() == number + 1 => {
            if cpu.log.is_lagging(&waiter.0.waiter) && waiter.frames().is_off_cpu() {
                settle(waiter, now_ns, UNNAMED);
            }
        }
        _ => cpu.log.unlist(handle),
    }
}

/// Records the thread's time off the CPU up to now. What the log does not cover goes to `rest`.
#[inline(always)]
pub fn settle(thread: Thread, now_ns: u64, rest: u32) {
    settle_wait(thread.number(), now_ns, rest);
}

/// A global function, for its loop.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn settle_wait(thread: u32, now_ns: u64, rest: u32) -> u32 {
    let Some(thread) = Thread::numbered(thread) else { return 0 };
    thread.frames().settle_wait(&thread, now_ns, |since_ns| {
        let Some(cpu) = awaited_by(thread) else { return UNNAMED };
        let throttled_ns = throttled_ns(thread, now_ns - since_ns);
        if throttled_ns != 0 {
            // The kernel tells how long that was, but not which turns lay outside it.
            thread.frames().blame(&thread, THROTTLED, throttled_ns);
            return UNNAMED;
        }
        let each_step = |steps| repeat!(steps, thread: Thread, divide_step);
        cpu.log.divide(&thread.0.waiter, thread.frames(), &thread, [since_ns, now_ns], each_step);
        rest
    });
    0
}

#[inline(always)]
fn divide_step(step: u32, thread: Thread) -> Next {
    let Some(cpu) = awaited_by(thread) else { return Next::Break };
    cpu.log.divide_step(&thread.0.waiter, thread.frames(), &thread, step.into());
    Next::Continue
}

/// For how much of a wait the thread's cgroup had used up its quota.
#[inline(always)]
fn throttled_ns(thread: Thread, wait_ns: u64) -> u64 {
    if config!(offsets.cfs_rq_throttled_time) == 0 || wait_ns < SHORTEST_THROTTLE_NS {
        return 0;
    }
    let total_ns = Address(thread.0.queue.get()).field(config!(offsets.cfs_rq_throttled_time));
    let before_ns = thread.0.queue_throttled_ns.get();
    thread.0.queue_throttled_ns.set(total_ns);
    total_ns.saturating_sub(before_ns).min(wait_ns)
}
