//! Names what kept a runnable thread from its CPU.
//!
//! Two candidates are known: who had the CPU when the wait began, and who had it when the wait
//! ended. The last is blamed if its turn covers half of the wait, and the first otherwise.

use ktau_common::key::culprit;
use ktau_common::message::{Notice, What};
use ktau_common::task::{Holder, HolderIdentity};

use crate::kernel::{Address, KernelTask, Pid};
use crate::maps::{self, CULPRITS, config};
use crate::thread::Thread;

/// Shorter waits are the price of any switch, and not worth a look-up.
const NOTABLE_WAIT_NS: u64 = 50_000;
/// Bounds the daemon's table of names.
const MAX_CULPRITS: u64 = 1 << 16;

#[inline(always)]
fn holder(task: KernelTask) -> Holder {
    Holder {
        address: task.address(),
        identity: HolderIdentity { pid: task.pid().into(), name: task.name() },
    }
}

#[inline(always)]
pub fn note_holder(thread: Thread, task: KernelTask) {
    thread.0.holder.set(holder(task));
}

/// Notes who runs on the CPU that `task` has just been queued for.
#[inline(always)]
pub fn note_holder_of_queue(thread: Thread, task: KernelTask) {
    if config!(offsets.cfs_rq_rq) != 0 {
        let queue = task.0.follow(config!(offsets.task_cfs_rq)).follow(config!(offsets.cfs_rq_rq));
        note_holder(thread, KernelTask(queue.follow(config!(offsets.rq_curr))));
    }
}

#[inline(always)]
pub fn note_queue(thread: Thread, task: KernelTask) {
    if config!(offsets.cfs_rq_throttled_time) != 0 {
        let queue = task.0.follow(config!(offsets.task_cfs_rq));
        thread.0.queue.set(queue.untyped().0);
        thread.0.queue_throttled_ns.set(queue.field(config!(offsets.cfs_rq_throttled_time)));
    }
}

/// The culprit of a wait that `last` ends by leaving the CPU.
#[inline(always)]
pub fn of(thread: Thread, last: KernelTask, wait_ns: u64) -> u32 {
    if wait_ns < NOTABLE_WAIT_NS { culprit::UNNAMED } else { of_notable(thread, last, wait_ns) }
}

#[inline(never)]
fn of_notable(thread: Thread, last: KernelTask, wait_ns: u64) -> u32 {
    if config!(offsets.cfs_rq_throttled_time) != 0 {
        let now: u64 = Address(thread.0.queue.get()).field(config!(offsets.cfs_rq_throttled_time));
        if now.saturating_sub(thread.0.queue_throttled_ns.get()) >= wait_ns / 2 {
            return culprit::THROTTLED;
        }
    }
    let runtime_ns: u64 = last.0.field(config!(offsets.task_runtime));
    let turn_ns = runtime_ns.wrapping_sub(last.0.field(config!(offsets.task_runtime_before_slice)));
    let mut blamed = thread.0.holder.get();
    if last.pid() != 0 && (turn_ns >= wait_ns / 2 || blamed.identity.pid == 0) {
        blamed = holder(last);
    }
    if blamed.identity.pid == 0 { culprit::IDLE } else { id_of(&blamed) }
}

#[inline(always)]
fn id_of(holder: &Holder) -> u32 {
    if let Some(id) = CULPRITS.get_ptr(holder.identity) {
        // SAFETY: the pointer is to a map value, which outlives the program.
        return unsafe { *id };
    }
    let Some(control) = maps::control() else { return culprit::UNNAMED };
    let number = control.culprits.fetch_add(1);
    if number >= MAX_CULPRITS {
        return culprit::UNNAMED;
    }
    let id = culprit::FIRST_TASK + number as u32;
    let task = Address(holder.address);
    let (mut pid, mut uid) = (0, u32::MAX);
    if u64::from(task.field::<u32>(config!(offsets.task_tgid))) == holder.identity.pid {
        pid = Pid::of(task.follow(config!(offsets.task_group_leader))).seen_by_daemon(control);
        uid = task.follow(config!(offsets.task_real_cred)).field(config!(offsets.cred_uid));
    }
    let [first, second] = holder.identity.name;
    let values = [first, second, u64::from(uid) << 32 | u64::from(pid)];
    maps::notify(&Notice { what: What::Culprit, handle: id, time_ns: 0, values }, false);
    let _ = CULPRITS.insert(holder.identity, id, 0);
    id
}
