//! The scheduler. All of these but [`sched_exit_tp`] run with a run queue's lock.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::accounting::Departure;
use ktau_common::config::Features;
use ktau_common::key::{Key, Kind, culprit};

use crate::config::{has, sees_syscalls};
use crate::kernel::{self, KernelTask};
use crate::memory::Typed;
use crate::thread::Thread;
use crate::{adopt, counters, life, maps, run_queue, slots, stack, syscall_table, vfork, wait};

const TASK_RUNNING: u32 = 0;
const TASK_DEAD: u32 = 0x80;

#[btf_tracepoint(function = "sched_switch")]
pub fn sched_switch(context: BtfTracePointContext) -> i32 {
    let (previous, next) = (KernelTask(Typed(context.arg(1))), KernelTask(Typed(context.arg(2))));
    let state: u32 = if has(Features::PREVIOUS_STATE) { context.arg(3) } else { previous.state() };
    // User code is preempted through a plain call of `schedule`, so the flag is not enough.
    let preempted = context.arg::<u8>(0) != 0 || state == TASK_RUNNING;
    let number = next.cpu();
    let Some(cpu) = maps::cpu(number) else { return 0 };

    // A switch that concerns no followed thread does not even read the clock.
    let mut clock = LazyClock(0);
    if cpu.log.has_waiters()
        && let Some(waiter) = run_queue::end_turn(cpu, previous, clock.now_ns())
    {
        run_queue::settle_if_lagging(cpu, number, waiter, clock.0);
    }
    run_queue::begin_turn(cpu, next);

    if !sees_syscalls() {
        adopt::if_in_cgroup(previous);
    }
    if let Some(thread) = Thread::of(previous) {
        counters::collect(thread);
        thread.0.runtime_ns.set(previous.runtime_ns());
        thread.0.run_delay_ns.set(previous.run_delay_ns().unwrap_or(0));
        thread.0.cgroup_id.set(previous.cgroup_id());
        // It has joined a run queue only if its last switch in was missed.
        run_queue::leave(thread);
        if state == TASK_DEAD {
            life::end(thread, previous, clock.now_ns());
        } else if thread.is_counting() {
            stack::switch_out(thread.0);
            switch_out(thread, previous, clock.now_ns(), preempted);
            wait::sleep::begin(thread, previous);
        }
    }
    if let Some(thread) = Thread::of(next) {
        counters::restart(thread, number);
        if thread.is_counting() {
            let now_ns = clock.now_ns();
            if thread.frames().check_switch_in(now_ns) {
                ensure_woken(thread, next, now_ns);
                run_queue::settle(
                    thread,
                    run_queue::end_of_wait_ns(thread, next, now_ns),
                    culprit::UNNAMED,
                );
            }
            thread.frames().end_wait();
            wait::sleep::add_up(thread, now_ns);
            run_queue::leave(thread);
        }
    }
    0
}

/// Some kernels do not show every switch to `sched_switch`. Since Linux 6.16 the task that has got
/// the CPU passes this on its way out of the scheduler, and makes up for it.
#[btf_tracepoint(function = "sched_exit_tp")]
pub fn sched_exit_tp(_: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    let Some(cpu) = maps::cpu(current.cpu()) else { return 0 };
    if cpu.running.get() == current.address() {
        return 0;
    }
    let Some(thread) = Thread::of(current) else {
        run_queue::begin_unseen_turn(cpu, current, kernel::now_ns());
        return 0;
    };
    counters::restart_after_switch(thread, current.cpu());
    if !thread.is_counting() || !thread.frames().is_off_cpu() {
        run_queue::begin_unseen_turn(cpu, current, kernel::now_ns());
        return 0;
    }
    let now_ns = thread.frames().unseen_switch_in_ns(&thread);
    ensure_woken(thread, current, now_ns);
    run_queue::settle(thread, now_ns, run_queue::begin_unseen_turn(cpu, current, now_ns));
    thread.frames().end_wait();
    wait::sleep::add_up(thread, now_ns);
    run_queue::leave(thread);
    0
}

#[btf_tracepoint(function = "sched_wakeup")]
pub fn sched_wakeup(context: BtfTracePointContext) -> i32 {
    let task = KernelTask(Typed(context.arg(0)));
    let Some(thread) = Thread::counting(task) else { return 0 };
    let now_ns = kernel::now_ns();
    if thread.frames().wake(now_ns) {
        join_run_queue(thread, task, now_ns);
    }
    0
}

/// A new task has been waiting since it was made, but for no CPU in particular until now.
#[btf_tracepoint(function = "sched_wakeup_new")]
pub fn sched_wakeup_new(context: BtfTracePointContext) -> i32 {
    let task = KernelTask(Typed(context.arg(0)));
    if let Some(thread) = Thread::counting(task).filter(|thread| thread.frames().is_off_cpu()) {
        let now_ns = kernel::now_ns();
        thread.frames().settle_wait(&thread, now_ns, |_| culprit::UNNAMED);
        join_run_queue(thread, task, now_ns);
    }
    0
}

/// For a task that waits, this runs with the lock of the run queue that it leaves.
#[btf_tracepoint(function = "sched_migrate_task")]
pub fn sched_migrate_task(context: BtfTracePointContext) -> i32 {
    let task = KernelTask(Typed(context.arg(0)));
    let Some(thread) = Thread::counting(task) else { return 0 };
    let Some(cpu) = run_queue::awaited_by(thread) else { return 0 };
    if thread.frames().is_off_cpu() {
        let now_ns = kernel::now_ns();
        if let Some(holder) = task.running_on_its_cpu() {
            run_queue::end_turn(cpu, holder, now_ns);
        }
        run_queue::settle(thread, now_ns, culprit::UNNAMED);
        run_queue::leave(thread);
        run_queue::join(thread, task, context.arg(1), now_ns);
    }
    0
}

#[inline(never)]
fn switch_out(thread: Thread, task: KernelTask, now_ns: u64, preempted: bool) {
    let mut syscall = Key::NONE;
    if !sees_syscalls() {
        syscall = syscall_table::key_of_current_call(task);
        slots::give_if_missing(thread);
        vfork::end_if_returned(thread, task);
        thread.frames().stop_guessing();
    }
    let departure = if preempted { Departure::Preempted } else { Departure::Sleeps { syscall } };
    thread.frames().switch_out(&thread, now_ns, departure);
    // A pending signal may have cancelled the sleep, and then no wake-up will follow.
    if preempted || task.state() == TASK_RUNNING && thread.frames().wake(now_ns) {
        join_run_queue(thread, task, now_ns);
    }
}

/// Some kernels do not show every wake-up to `sched_wakeup`.
#[inline(always)]
fn ensure_woken(thread: Thread, task: KernelTask, now_ns: u64) {
    thread.frames().ensure_woken(now_ns, || {
        Some((task.run_delay_ns()? + task.queued_ns()).saturating_sub(thread.0.run_delay_ns.get()))
    });
}

#[inline(always)]
fn join_run_queue(thread: Thread, task: KernelTask, now_ns: u64) {
    if thread.frames().filter.get().keeps(Key::new(Kind::RunQueue, 0)) {
        run_queue::leave(thread);
        run_queue::join(thread, task, task.cpu(), now_ns);
    }
}

/// Reads the clock at most once.
struct LazyClock(u64);

impl LazyClock {
    #[inline(always)]
    fn now_ns(&mut self) -> u64 {
        if self.0 == 0 {
            self.0 = kernel::now_ns();
        }
        self.0
    }
}
