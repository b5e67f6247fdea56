//! Notes who wakes a thread.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::config::Features;
use ktau_common::key::Key;
use ktau_common::stack::mix;
use ktau_common::wait::record::{WakerKind, WakerRecord};
use ktau_common::wait::{LONG_CALL_NS, LONG_WAIT_NS, WaitFlags};

use super::context::{self, Agent};
use super::{place, site, tables};
use crate::config::{config, has, sees_syscalls};
use crate::kernel::{self, KernelTask, Pid};
use crate::maps;
use crate::memory::{Address, Typed};
use crate::stack::ring;
use crate::thread::Thread;

/// This runs in the waker's context, which `sched_wakeup` may not.
#[btf_tracepoint(function = "sched_waking")]
pub fn sched_waking(arguments: BtfTracePointContext) -> i32 {
    let task = KernelTask(Typed(arguments.arg(0)));
    let Some(thread) = Thread::counting(task) else { return 0 };
    let Some(state) = tables::state(thread) else { return 0 };
    state.waker.set(identify_waker(thread.number()));
    let flags = WaitFlags::from_bits_retain(state.flags.get());
    if flags.contains(WaitFlags::UNINTERRUPTIBLE)
        && has(Features::SNPRINTF)
        && let Some((_, since_ns)) = thread.frames().sleep()
    {
        // The stack takes some microseconds, and is all that names a lock of the kernel.
        let is_lock = flags.contains(WaitFlags::KERNEL_LOCK);
        let least_ns = if is_lock { LONG_WAIT_NS } else { LONG_CALL_NS };
        if kernel::now_ns().saturating_sub(since_ns) >= least_ns {
            state.site.set(site::id(thread, task));
        }
    }
    0
}

/// A global function, so that what follows it is verified once.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn identify_waker(woken: u32) -> u64 {
    let Some(woken) = Thread::numbered(woken) else { return 0 };
    let current = KernelTask::current();
    match context::agent(current) {
        Agent::Unknown => 0,
        Agent::CurrentTask => of_task(woken, current),
        Agent::Interrupt(key, disk) => of_interrupt(woken, key, disk),
    }
}

#[inline(always)]
fn of_task(woken: Thread, task: KernelTask) -> u64 {
    let followed = Thread::of(task).filter(|it| it.0.session.get() == woken.0.session.get());
    let (mut handle, mut place) = (0, 0);
    if let Some(thread) = followed
        && let Some(state) = tables::state(thread)
    {
        (handle, place) = (thread.number(), place::of(thread, state, sees_syscalls()));
    }
    let (name, is_exiting) = (task.name(), task.is_exiting());
    let identity = u64::from(task.tid()) << 32 | u64::from(handle) << 1 | u64::from(is_exiting);
    let id = tables::id_for(woken, mix(mix(mix(identity, name[0]), name[1]), place));
    tables::describe_once(id, || {
        let Some(control) = maps::control() else { return false };
        let credentials = task.0.untyped().follow(config!(offsets.task_real_cred));
        // An exiting thread has given up its numbers by the time that it wakes some of its waiters.
        let (pid, tid) = match followed {
            Some(thread) => (thread.0.ids.get().pid, thread.0.ids.get().tid),
            None => (
                Pid::of(task.leader().0.untyped()).seen_by_daemon(control),
                Pid::of(task.0.untyped()).seen_by_daemon(control),
            ),
        };
        ring::send(WakerRecord {
            header: ring::header(WakerRecord::KIND, woken.0),
            id,
            name,
            place,
            kind: if is_exiting { WakerKind::ExitingTask } else { WakerKind::Task } as u32,
            key: 0,
            pid,
            tid,
            uid: credentials.field(config!(offsets.cred_uid)),
            handle,
        })
    });
    id
}

#[inline(always)]
fn of_interrupt(woken: Thread, key: Key, disk: Address) -> u64 {
    let id = tables::id_for(woken, mix(disk.0, key.0.into()));
    tables::describe_once(id, || {
        let at = config!(waits.disk_name);
        let (kind, name) = match disk.0 {
            0 => (WakerKind::Interrupt, [0; 2]),
            _ => (WakerKind::Disk, [disk.field(at), disk.field(at + 8)]),
        };
        ring::send(WakerRecord {
            header: ring::header(WakerRecord::KIND, woken.0),
            id,
            name,
            place: 0,
            kind: kind as u32,
            key: key.0,
            pid: 0,
            tid: 0,
            uid: 0,
            handle: 0,
        })
    });
    id
}
