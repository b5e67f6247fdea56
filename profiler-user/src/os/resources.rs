//! The daemon's own priority and limits.

use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};

/// How many descriptors the kernel is made to have room for at the start.
const EXPECTED_DESCRIPTORS: u64 = 1 << 14;

/// Lets the daemon answer a waiting thread at once, and hold a descriptor for each of thousands.
/// Call it after the command has been forked, and before any thread is started.
pub fn raise() {
    let _ = setpriority_process(None, -20);
    // Before Linux 5.11, eBPF maps count against this.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
    let maximum = getrlimit(Resource::Nofile).maximum;
    let wanted = Some(maximum.unwrap_or(0).max(1 << 17));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum: wanted })
        .or_else(|_| setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }));
    // Once there are threads, each doubling of the table of descriptors sleeps through a grace
    // period of RCU, for tens of milliseconds. That would be just when a burst needs more slots.
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let last = limit.min(EXPECTED_DESCRIPTORS).saturating_sub(1);
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), last as i32);
}

/// For a thread whose work can wait for the program, or which a client can cause at will.
pub fn lower_this_threads_priority() {
    let _ = setpriority_process(Some(rustix::thread::gettid()), 0);
}
