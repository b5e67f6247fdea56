//! Tells what sort of thing a wait was for, and whether the thread was idle.
//!
//! A thread is idle if nothing waits for it to go on: it waits for a client, for input, for a
//! condition or for the clock, and has no request in hand. The manual lists the rules.

use ktau_common::wait::{Subject, WaitFlags};
use ktau_core::model::routine::RUN_QUEUE;
use ktau_core::model::waits::{ANY_SIGNAL, FOLDED_OBJECT, WaitKind};

use crate::bpf::waits::subject_of;
use crate::model::waits::{GIL, ObjectRole, RawReason, RawWaker};

/// Parts of the names of the kernel's functions, and the stall that each stands for. The first that
/// is on the stack counts.
const STALLS: [(&str, &str); 8] = [
    ("over_high", "the memory cgroup's limit"),
    ("try_to_free_mem_cgroup_pages", "the memory cgroup's limit"),
    ("mem_cgroup_oom", "the memory cgroup's limit"),
    ("balance_dirty_pages", "dirty-page throttling"),
    ("compact_zone", "compaction"),
    ("try_to_free_pages", "reclaim"),
    ("shrink_node", "reclaim"),
    ("reclaim_throttle", "reclaim"),
];
/// Parts of the names of the kernel's functions that only take a lock.
const LOCKING: [&str; 6] = ["rwsem", "down_", "mutex_lock", "schedule", "rt_mutex", "semaphore"];
/// Parts of the names of library functions that wait for a condition, whatever their futex holds.
const CONDITIONS: [&str; 6] =
    ["cond_", "Condvar", "condition_variable", "park", "sem_", "futexsleep"];
/// Those in which Go's and OpenMP's threads wait for work, even with a request in hand.
const SCHEDULERS: [&str; 4] =
    ["runtime.findRunnable", "runtime.stopm", "runtime.sysmon", "gomp_thread_start"];

/// Where the thread was.
#[derive(Clone, Default)]
pub struct Whereabouts {
    /// See [`Reason::stack`](ktau_core::model::waits::Reason::stack).
    pub stack: Vec<String>,
    /// The frames of standard libraries inside those.
    pub library: Vec<String>,
    pub is_region: bool,
    /// The program's own Python code has made the call, and not the standard library's.
    pub is_python: bool,
}

pub struct Verdict {
    pub kind: WaitKind,
    pub object: Option<String>,
    pub is_idle: bool,
}

/// What decides whether a wait is idle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Slow,
    Idle,
    /// Idle unless the thread has a request in hand.
    Input,
    /// Idle unless the thread has a request in hand or is in a region.
    Pause,
}

pub fn judge(raw: &RawReason, routine: &str, place: &Whereabouts) -> Verdict {
    let named = raw.object.as_ref().map(|object| object.name.clone());
    let named = if raw.is_folded { Some(FOLDED_OBJECT.to_owned()) } else { named };
    let (kind, object, need) = match of_kernel(raw) {
        Some((kind, object)) => (kind, Some(object), Need::Slow),
        None => match of_call(raw, routine, place) {
            (WaitKind::Child, need) => (WaitKind::Child, named.or_else(|| child(raw)), need),
            (kind, need) => (kind, named.or_else(|| signal(routine)), need),
        },
    };
    let in_scheduler = |name: &String| SCHEDULERS.contains(&name.as_str());
    let is_serving = raw.flags.contains(WaitFlags::SERVING);
    let is_idle = match need {
        _ if raw.is_busy_call => false,
        _ if place.stack.iter().take(8).any(in_scheduler) => true,
        Need::Slow => false,
        Need::Idle => true,
        Need::Input => !is_serving,
        Need::Pause => !is_serving && !place.is_region,
    };
    Verdict { kind, object, is_idle }
}

/// The kernel's own stalls, which may come in any call.
fn of_kernel(raw: &RawReason) -> Option<(WaitKind, String)> {
    let functions = raw.site.as_deref().map_or(&[][..], Vec::as_slice);
    let has = |part: &str| functions.iter().any(|function| function.contains(part));
    if let Some((_, stall)) = STALLS.iter().find(|(part, _)| has(part)) {
        return Some((WaitKind::Memory, (*stall).to_owned()));
    } else if raw.flags.contains(WaitFlags::MMAP_LOCK) {
        return Some((WaitKind::Lock, "mmap_lock".to_owned()));
    }
    raw.flags.contains(WaitFlags::KERNEL_LOCK).then(|| {
        let taker = functions.iter().find(|name| !LOCKING.iter().any(|part| name.contains(part)));
        let within = taker.map(|function| format!(" in {function}")).unwrap_or_default();
        (WaitKind::Lock, format!("kernel lock{within}"))
    })
}

fn of_call(raw: &RawReason, routine: &str, place: &Whereabouts) -> (WaitKind, Need) {
    let is_uninterruptible = raw.flags.contains(WaitFlags::UNINTERRUPTIBLE);
    let of_input = |role| match role {
        ObjectRole::Supplier => Need::Slow,
        ObjectRole::Client => Need::Idle,
        ObjectRole::Channel => Need::Input,
    };
    match (routine, subject_of(routine), raw.object.as_deref()) {
        ("page_fault", ..) => (WaitKind::Page, Need::Slow),
        (RUN_QUEUE, ..) => (WaitKind::Other, Need::Slow),
        ("flock" | "fcntl" | "fcntl64", ..) => (WaitKind::Lock, Need::Slow),
        ("semop" | "semtimedop", ..) => (WaitKind::Lock, Need::Input),
        ("nanosleep" | "clock_nanosleep", ..) => (WaitKind::Timer, Need::Pause),
        ("wait4" | "waitid" | "waitpid" | "vfork" | "clone" | "clone3", ..) => {
            (WaitKind::Child, Need::Pause)
        }
        (_, Subject::Futex, _) => of_futex(raw, place),
        (_, Subject::Epoll | Subject::Poll | Subject::Select, object) => {
            (WaitKind::Poll, object.map_or(Need::Input, |object| of_input(object.role)))
        }
        ("accept" | "accept4" | "recvmmsg", _, Some(object)) | (_, Subject::Read, Some(object)) => {
            (object.kind, of_input(object.role))
        }
        ("ioctl" | "io_uring_enter", _, Some(object)) if !is_uninterruptible => {
            (object.kind, Need::Input)
        }
        (.., Some(object)) => (object.kind, Need::Slow),
        _ if matches!(raw.waker.as_deref(), Some(RawWaker::Disk(_))) => {
            (WaitKind::File, Need::Slow)
        }
        _ => (WaitKind::Other, if is_uninterruptible { Need::Slow } else { Need::Input }),
    }
}

fn of_futex(raw: &RawReason, place: &Whereabouts) -> (WaitKind, Need) {
    let calls = |part: &str| place.library.iter().any(|function| function.contains(part));
    let is_mutex = raw.flags.contains(WaitFlags::MUTEX)
        || raw.flags.contains(WaitFlags::PERHAPS_MUTEX) && !CONDITIONS.into_iter().any(calls)
        || raw.object.as_ref().is_some_and(|object| object.name == GIL)
        || place.is_python
        || calls("pthread_barrier")
        || calls("RwLock");
    match raw.waker.as_deref() {
        // The kernel wakes the threads that join one as it exits.
        Some(RawWaker::Task { is_exiting: true, .. }) if !is_mutex => {
            (WaitKind::Child, Need::Pause)
        }
        _ => (WaitKind::Lock, if is_mutex { Need::Slow } else { Need::Input }),
    }
}

fn signal(routine: &str) -> Option<String> {
    let awaits_one = matches!(routine, "pause" | "rt_sigsuspend" | "rt_sigtimedwait");
    awaits_one.then(|| ANY_SIGNAL.to_owned())
}

fn child(raw: &RawReason) -> Option<String> {
    match raw.waker.as_deref()? {
        RawWaker::Task { name, .. } if !name.is_empty() => Some(name.clone()),
        _ => None,
    }
}
