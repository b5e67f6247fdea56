//! Programs that do nothing, on the hooks that ktau uses: the floor of any eBPF profiler.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const LINK_CREATE: i32 = 28;
const TYPE_KPROBE: u64 = 2;
const TYPE_PERF_EVENT: u64 = 7;
const TYPE_RAW_TRACEPOINT: u64 = 17;
const ATTACH_PERF_EVENT: u64 = 41;
const ATTACH_UPROBE_MULTI: u64 = 48;
const PERF_TYPE_SOFTWARE: u64 = 1;
/// `minor-faults` and `major-faults`
const FAULT_EVENTS: [u64; 2] = [5, 6];

/// Those of ktau's that fire often.
const TRACEPOINTS: &str = "sys_enter sys_exit sched_switch sched_wakeup page_fault_user \
    page_fault_kernel irq_handler_entry irq_handler_exit softirq_entry softirq_exit \
    netif_receive_skb napi_poll local_timer_entry local_timer_exit reschedule_entry \
    reschedule_exit call_function_single_entry call_function_single_exit";

/// They stay attached until the result is dropped.
pub fn attach_everywhere() -> Vec<OwnedFd> {
    let mut links = Vec::new();
    // Linux has had this one since 6.16.
    let btf = std::fs::read("/sys/kernel/btf/vmlinux").expect("ktaud needs it too");
    let typedef = b"btf_trace_sched_exit_tp";
    let newer = btf.windows(typedef.len()).any(|bytes| bytes == typedef).then_some("sched_exit_tp");
    for name in TRACEPOINTS.split(' ').chain(newer) {
        let name = CString::new(name).expect("a name has no NUL");
        let program = load(TYPE_RAW_TRACEPOINT, 0);
        links.push(bpf(RAW_TRACEPOINT_OPEN, &[name.as_ptr() as u64, program.as_raw_fd() as u64]));
    }
    // SAFETY: it takes a number.
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    for config in FAULT_EVENTS {
        let program = load(TYPE_PERF_EVENT, 0);
        // A `perf_event_attr`: its type and size, `config`, and the sample period.
        let mut event = [0_u64; 16];
        event[..3].copy_from_slice(&[PERF_TYPE_SOFTWARE | 128 << 32, config, 1]);
        for cpu in 0..cpus {
            // SAFETY: the attributes have the size that they state. The last argument is
            // close-on-exec.
            let event = owned(unsafe {
                libc::syscall(libc::SYS_perf_event_open, &raw const event, -1, cpu, -1, 8)
            });
            links.push(bpf(
                LINK_CREATE,
                &[program.as_raw_fd() as u64 | (event.as_raw_fd() as u64) << 32, ATTACH_PERF_EVENT],
            ));
        }
    }
    links
}

/// Needs Linux 6.6, for the batches that ktau uses too.
pub fn attach_uprobes(file: &Path, offsets: &[u64]) -> OwnedFd {
    let (program, path) = (
        load(TYPE_KPROBE, ATTACH_UPROBE_MULTI),
        CString::new(file.as_os_str().as_bytes()).expect("a path has no NUL"),
    );
    let (path, places) = (path.as_ptr() as u64, offsets.as_ptr() as u64);
    bpf(
        LINK_CREATE,
        &[
            program.as_raw_fd() as u64,
            ATTACH_UPROBE_MULTI,
            path,
            places,
            0,
            0,
            offsets.len() as u64,
        ],
    )
}

fn load(kind: u64, attachment: u64) -> OwnedFd {
    // r0 = 0; exit
    let code: [u64; 2] = [0xb7, 0x95];
    let (code, licence) = (code.as_ptr() as u64, c"Dual MIT/GPL".as_ptr() as u64);
    bpf(PROG_LOAD, &[kind | 2 << 32, code, licence, 0, 0, 0, 0, 0, attachment << 32])
}

fn bpf(command: i32, attributes: &[u64]) -> OwnedFd {
    // SAFETY: every caller passes the start of a `union bpf_attr` whose pointers are to live data.
    owned(unsafe {
        libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes))
    })
}

fn owned(result: libc::c_long) -> OwnedFd {
    assert!(result >= 0, "{}", std::io::Error::last_os_error());
    // SAFETY: a system call has just made the descriptor.
    unsafe { OwnedFd::from_raw_fd(result as i32) }
}
