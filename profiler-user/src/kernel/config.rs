//! Describes the running kernel to the eBPF programs.

use anyhow::{Context, Result};
use ktau_common::config::{Config, Offsets, SYSCALLS, syscall_trait};
use ktau_common::protocol::CLIENT_SYSCALLS;

use super::arch;
use super::btf::Layouts;

/// Calls whose first argument may be a socket, and whose work is then the socket's.
const ON_DESCRIPTORS: &str = "read write readv writev preadv2 pwritev2 sendfile sendfile64 splice \
    ioctl close";
const ON_SOCKETS: &str = "accept accept4 bind connect listen shutdown getsockname getpeername \
    getsockopt setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg recvmmsg_time64";

pub fn describe(layouts: &Layouts) -> Result<Config> {
    let mut config = Config { offsets: offsets(layouts)?, ..Config::ZERO };
    for (table, compat) in config.syscall_traits.chunks_mut(SYSCALLS).zip([false, true]) {
        for (traits, number) in table.iter_mut().zip(0..) {
            let Some(name) = arch::syscall_name(number, compat) else { continue };
            *traits = traits_of(name);
            if !compat && CLIENT_SYSCALLS.contains(&name) {
                config.client_syscalls[number as usize / 64] |= 1 << (number % 64);
            }
        }
    }
    Ok(config)
}

fn traits_of(name: &str) -> u16 {
    use syscall_trait::*;
    let is_in = |names: &str| names.split(' ').any(|listed| listed == name);
    match name {
        "splice" => FIRST_FD | THIRD_FD,
        "socket" => SOCKET | MAKES_SOCKET,
        "socketpair" | "socketcall" => SOCKET,
        "rt_sigreturn" | "sigreturn" => SIGNAL_RETURN,
        "mmap" => MAPS,
        "seccomp" => SANDBOXES,
        "prctl" => SANDBOXES | PRCTL,
        "uprobe" | "uretprobe" => PROBE_TRAP,
        _ if is_in(ON_DESCRIPTORS) || is_in(ON_SOCKETS) => FIRST_FD,
        _ => 0,
    }
}

fn offsets(layouts: &Layouts) -> Result<Offsets> {
    let bits = |path: &str| {
        layouts.bit_offset(path).with_context(|| {
            format!(
                "this kernel has no field {path}: please report that, with the output of `uname -r`"
            )
        })
    };
    let needed = |path: &str| bits(path).map(|bits| bits / 8);
    let optional = |path: &str| needed(path).unwrap_or(0);
    let task_cfs_rq = optional("task_struct.se.cfs_rq");
    let of_queue = |path: &str| if task_cfs_rq == 0 { 0 } else { optional(path) };
    Ok(Offsets {
        task_pid: needed("task_struct.pid")?,
        task_tgid: needed("task_struct.tgid")?,
        task_flags: needed("task_struct.flags")?,
        task_state: needed("task_struct.__state")?,
        task_on_cpu: needed("task_struct.on_cpu")?,
        task_status: needed(arch::COMPAT_STATUS_FIELD)?,
        task_faults_disabled: needed("task_struct.pagefault_disabled")?,
        task_comm: needed("task_struct.comm")?,
        task_files: needed("task_struct.files")?,
        task_thread_pid: needed("task_struct.thread_pid")?,
        task_group_leader: needed("task_struct.group_leader")?,
        task_real_parent: needed("task_struct.real_parent")?,
        task_real_cred: needed("task_struct.real_cred")?,
        task_runtime: needed("task_struct.se.sum_exec_runtime")?,
        task_runtime_before_slice: needed("task_struct.se.prev_sum_exec_runtime")?,
        cred_uid: needed("cred.uid")?,
        pid_level: needed("pid.level")?,
        pid_numbers: needed("pid.numbers")?,
        files_fdt: needed("files_struct.fdt")?,
        fdtable_max_fds: needed("fdtable.max_fds")?,
        fdtable_fd: needed("fdtable.fd")?,
        file_inode: needed("file.f_inode")?,
        file_private_data: needed("file.private_data")?,
        inode_mode: needed("inode.i_mode")?,
        inode_ino: needed("inode.i_ino")?,
        socket_sk: needed("socket.sk")?,
        sock_family: needed("sock.__sk_common.skc_family")?,
        sock_protocol: needed("sock.sk_protocol")?,
        sock_type: needed("sock.sk_type")?,
        skb_protocol: needed("sk_buff.protocol")?,
        skb_data: needed("sk_buff.data")?,
        binprm_secureexec: bits("linux_binprm.secureexec")?,
        task_seccomp_mode: optional("task_struct.seccomp.mode"),
        task_seccomp_filter: optional("task_struct.seccomp.filter"),
        filter_allowed: optional("seccomp_filter.cache.allow_native"),
        task_cfs_rq,
        cfs_rq_rq: of_queue("cfs_rq.rq"),
        cfs_rq_throttled_time: match of_queue("cfs_rq.throttled_clock_self_time") {
            0 => of_queue("cfs_rq.throttled_clock_pelt_time"),
            offset => offset,
        },
        task_utask: optional("task_struct.utask"),
        uprobe_task_active: optional("uprobe_task.active_uprobe"),
        rq_curr: needed("rq.curr")?,
    })
}
