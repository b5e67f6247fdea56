//! Samples of the process's memory, as user events with TAU's names.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::notes::unmeasured;
use crate::process::control_page;
use crate::process::status::Status;
use crate::runtime::{self, if_awake};
use crate::sys;

/// `enum ktau_tau_memory`.
pub const HEAP: c_int = 0;
pub const HEADROOM: c_int = 1;
pub const FOOTPRINT: c_int = 2;

/// Each event with its line of `/proc/self/status`.
const FOOTPRINT_EVENTS: [(&str, &str); 5] = [
    ("Memory Footprint (VmRSS) (KB)", "VmRSS"),
    ("Peak Memory Usage Resident Set Size (VmHWM) (KB)", "VmHWM"),
    ("Threads", "Threads"),
    ("Voluntary Context Switches", "voluntary_ctxt_switches"),
    ("Non-voluntary Context Switches", "nonvoluntary_ctxt_switches"),
];

static IS_DISABLED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; _];

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_enable_memory(kind: c_int, enabled: c_int) {
    if let Some(is_disabled) = IS_DISABLED.get(kind as usize) {
        is_disabled.store(enabled == 0, Relaxed);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_sample_memory(kind: c_int) {
    let is_disabled = IS_DISABLED.get(kind as usize).is_none_or(|it| it.load(Relaxed));
    if is_disabled || control_page::is_dormant() {
        return;
    }
    match kind {
        HEAP => sample("Heap Memory Used (KB)", read(sys::heap_bytes).map(in_kib), false),
        HEADROOM => sample("Memory Headroom Left (MB)", read(headroom_kib).map(in_kib), true),
        _ => {
            let figures = read(|| {
                let status = Status::of_process();
                FOOTPRINT_EVENTS.map(|(event, line)| (event, status.number(line)))
            });
            for (event, figure) in figures {
                sample(event, figure.map(|figure| figure as f64), true);
            }
        }
    }
}

fn read<T>(work: impl FnOnce() -> T) -> T {
    sys::keeping_errno(|| runtime::quietly(work))
}

/// Also KiB in MiB.
fn in_kib(bytes: u64) -> f64 {
    bytes as f64 / 1024.0
}

fn sample(event: &str, value: Option<f64>, with_context: bool) {
    match (value, event.as_bytes()) {
        (None, name) => unmeasured(name, b"this figure takes /proc and glibc's own malloc"),
        (Some(value), name) if with_context => if_awake(|it| it.context_event(name, value)),
        (Some(value), name) => if_awake(|recorder| recorder.event(name, value)),
    }
}

/// TAU allocates until that fails, which could get the program killed. So ask the kernel.
fn headroom_kib() -> Option<u64> {
    let available = Status::read("/proc/meminfo").number("MemAvailable")?;
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    let used = Status::of_process().number("VmSize")?;
    Some(available.min((limit.rlim_cur / 1024).saturating_sub(used)))
}
