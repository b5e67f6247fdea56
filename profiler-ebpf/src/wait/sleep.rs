//! A wait's beginning and its end.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use ktau_common::key::{Key, Kind};
use ktau_common::task::ExitWork;
use ktau_common::wait::record::{QueuedRecord, WaitRecord};
use ktau_common::wait::{
    LONG_CPU_WAIT_NS, LONG_DISK_WAIT_NS, LONG_WAIT_NS, Subject, ThreadWait, WaitFlags,
};

use super::{file, place, tables};
use crate::config::{config, sees_syscalls};
use crate::kernel::KernelTask;
use crate::memory::{Address, user};
use crate::stack::ring;
use crate::thread::Thread;

const TASK_UNINTERRUPTIBLE: u32 = 2;
/// With the above, it makes `TASK_IDLE`: a kernel thread that has nothing to do.
const TASK_NOLOAD: u32 = 0x400;
const LCB_F_SPIN: u32 = 1;

const FUTEX_COMMAND: u32 = 0x7f;
const FUTEX_WAIT: u32 = 0;
const FUTEX_LOCK_PI: u32 = 6;
const FUTEX_WAIT_BITSET: u32 = 9;
const FUTEX_LOCK_PI2: u32 = 13;

/// The thread, which is `task`, has left its CPU. It is the current one, unless it is being adopted.
#[inline(always)]
pub fn begin(thread: Thread, task: KernelTask) {
    let Some((sleep, _)) = thread.frames().sleep() else { return };
    let Some(state) = tables::state(thread) else { return };
    // The wait before this one has ended in a repair, and its key is about to be overwritten.
    if state.has_ended.get() != 0 {
        add_up_wait(thread.number());
    }
    let is_uninterruptible =
        task.state() & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE;
    state.flags.set(u32::from(is_uninterruptible) * WaitFlags::UNINTERRUPTIBLE.bits());
    let (registers, compat) = (task.registers(), task.in_compat_syscall());
    let (first, second) = (registers.first_argument(compat), registers.second_argument(compat));
    note_wait(thread.number(), sleep.id(), first, second, registers.third_argument());
}

/// A global function, for its many branches. The last three arguments are the system call's.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_wait(thread: u32, routine: u32, first: u64, second: u64, third: u64) -> u32 {
    let Some((thread, state)) = tables::numbered(thread) else { return 0 };
    state.waker.set(0);
    state.site.set(0);
    state.place.set(place::of(thread, state, true));
    let mut flags = WaitFlags::empty();
    if state.lock.get() != 0 {
        let memory = Address(thread.0.address.get()).follow(config!(stack_offsets.task_mm));
        let is_mmap_lock = state.lock.get() == memory.0 + u64::from(config!(waits.mm_mmap_lock));
        flags |= if is_mmap_lock { WaitFlags::MMAP_LOCK } else { WaitFlags::KERNEL_LOCK };
    }
    if let Some(descriptor) = state.unanswered.get().checked_sub(1)
        && file::is_accepted(file::behind(thread, descriptor))
    {
        flags |= WaitFlags::SERVING;
    }
    state.flags.set(state.flags.get() | flags.bits());

    let call = Key::from_routine(routine);
    let subject = match call.is(Kind::Syscall) || call.is(Kind::CompatSyscall) {
        true => tables::subject_of(call.id(), call.is(Kind::CompatSyscall)),
        false => Subject::Nothing,
    };
    state.subject.set(subject);
    state.object.set(match subject {
        Subject::Futex => {
            state.flags.set(state.flags.get() | futex_flags(second as u32, third as u32).bits());
            first
        }
        // Only a long wait is worth naming the file that is ready.
        Subject::Epoll => {
            state.epoll.set(first as u32);
            0
        }
        Subject::Poll if second == 1 && thread.0.address.get() == current_address() => {
            file::id(thread, file::behind(thread, user(first)))
        }
        _ if subject.has_descriptor() => file::id(thread, file::behind(thread, first as u32)),
        _ => 0,
    });
    0
}

#[inline(always)]
fn current_address() -> u64 {
    KernelTask::current().address()
}

/// glibc and Rust mark a contended mutex with 2, and glibc a read-write lock with 2 or 3. musl and
/// robust mutexes set the highest bit.
#[inline(always)]
fn futex_flags(operation: u32, value: u32) -> WaitFlags {
    let is_contended = value == 2 || (0x8000_0000..u32::MAX).contains(&value);
    WaitFlags::FUTEX
        | match operation & FUTEX_COMMAND {
            FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => WaitFlags::MUTEX,
            FUTEX_WAIT if is_contended => WaitFlags::MUTEX,
            FUTEX_WAIT_BITSET if is_contended || value == 3 => WaitFlags::PERHAPS_MUTEX,
            _ => WaitFlags::empty(),
        }
}

/// The thread has got a CPU, and has yet to leave that CPU's log.
#[inline(always)]
pub fn add_up(thread: Thread, end_ns: u64) {
    let Some(state) = tables::state(thread) else { return };
    if state.has_ended.get() != 0 {
        add_up_wait(thread.number());
    }
    let start_ns = thread.0.joined_ns.get();
    if end_ns >= start_ns + LONG_CPU_WAIT_NS && thread.0.awaited_cpu.get() != 0 {
        let header = || ring::header(QueuedRecord::KIND, thread.0);
        tables::send(state, 0, || QueuedRecord { header: header(), start_ns, end_ns });
    }
}

/// A global function, for its many branches.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_up_wait(thread: u32) -> u32 {
    let Some((thread, state)) = tables::numbered(thread) else { return 0 };
    state.has_ended.set(0);
    let (time_ns, subject) = (state.time_ns.get(), state.subject.get());
    let is_uninterruptible = state.flags.get() & WaitFlags::UNINTERRUPTIBLE.bits() != 0;
    let is_long = time_ns >= if is_uninterruptible { LONG_DISK_WAIT_NS } else { LONG_WAIT_NS };
    // A thread that wants Python's lock sleeps until a timeout, and then briefly until the holder
    // lets go. Only that second wait tells who the holder was.
    let is_sequel = subject == Subject::Futex && state.after_long_futex.get() != 0;
    state.after_long_futex.set((subject == Subject::Futex && is_long).into());
    let is_in_fault = Key::from_routine(state.routine.get()).is(Kind::MinorFault);
    if is_long || is_sequel || is_in_fault {
        state.awaits_page.set(is_in_fault.into());
    } else {
        tables::add(thread, state, &state.key(state.routine.get()), time_ns, time_ns);
        return 0;
    }
    let name_later = || state.flags.set(state.flags.get() | WaitFlags::NAMED_LATER.bits());
    match subject {
        Subject::Epoll => state.object.set(file::id(thread, first_ready(thread, state))),
        Subject::Poll | Subject::Select if state.object.get() == 0 && sees_syscalls() => {
            thread.0.at_exit.set(ExitWork::NameReadyFile);
            name_later();
        }
        _ if is_in_fault => name_later(),
        _ => {}
    }
    tables::send(state, 1, || WaitRecord {
        header: ring::header(WaitRecord::KIND, thread.0),
        key: state.key(state.routine.get()),
        end_ns: state.end_ns.get(),
        time_ns,
    });
    0
}

/// The first file on the ready list of the thread's epoll instance, or null.
#[inline(always)]
fn first_ready(thread: Thread, state: &ThreadWait) -> Address {
    let instance = file::behind(thread, state.epoll.get());
    let list = instance.follow(config!(offsets.file_private_data)).0
        + u64::from(config!(waits.eventpoll_ready));
    let first = Address(list).follow(0).0;
    if instance.0 == 0 || first == list || first == 0 {
        return Address(0);
    }
    Address(first.wrapping_sub(config!(waits.epitem_ready_link).into()))
        .follow(config!(waits.epitem_file))
}

#[btf_tracepoint(function = "contention_begin")]
pub fn contention_begin(arguments: BtfTracePointContext) -> i32 {
    if arguments.arg::<u32>(1) & LCB_F_SPIN == 0
        && let Some(state) = Thread::current().and_then(tables::state)
    {
        state.lock.set(arguments.arg(0));
    }
    0
}

#[btf_tracepoint(function = "contention_end")]
pub fn contention_end(arguments: BtfTracePointContext) -> i32 {
    if let Some(state) = Thread::of(KernelTask::current()).and_then(tables::state)
        && state.lock.get() == arguments.arg::<u64>(0)
    {
        state.lock.set(0);
    }
    0
}
