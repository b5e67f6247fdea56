//! What /proc says of a target's life.

use procfs::process::{Process, Stat, StatFlags};

/// Tells a process from a later one with its pid.
pub fn start_time(pid: u32) -> Option<u64> {
    Some(Process::new(pid.cast_signed()).ok()?.stat().ok()?.starttime)
}

/// The oldest thread that is not on its way out. That is the first, whose id is `pid`, unless it
/// has called `pthread_exit`.
pub fn living_thread(pid: u32) -> Option<u32> {
    let process = Process::new(pid.cast_signed()).ok()?;
    if process.stat().is_ok_and(|stat| is_living(&stat)) {
        return Some(pid);
    }
    let mut threads = process.tasks().ok()?.flatten();
    threads.find(|it| it.stat().is_ok_and(|stat| is_living(&stat))).map(|it| it.tid.cast_unsigned())
}

fn is_living(stat: &Stat) -> bool {
    let is_killed = stat.signal & 1 << (libc::SIGKILL - 1) != 0;
    let dying = StatFlags::PF_EXITING | StatFlags::PF_SIGNALED;
    !is_killed && stat.flags & dying.bits() == 0
}
