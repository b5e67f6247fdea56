//! Describes the running kernel to the eBPF programs.

use anyhow::{Context, Result};
use ktau_common::config::{Config, Offsets, SYSCALLS, SyscallTraits};
use ktau_common::protocol::CLIENT_SYSCALLS;

use super::btf::Layouts;
use crate::arch::{Arch, Native};

/// Calls whose first argument may be a socket, and whose work is then the socket's.
const ON_DESCRIPTORS: &str = "read write readv writev preadv2 pwritev2 sendfile sendfile64 splice \
    ioctl close";
const ON_SOCKETS: &str = "accept accept4 bind connect listen shutdown getsockname getpeername \
    getsockopt setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg recvmmsg_time64";

pub fn describe(layouts: &Layouts) -> Result<Config> {
    let mut config = Config { offsets: offsets(layouts)?, ..Config::ZERO };
    for (table, compat) in config.syscall_traits.chunks_mut(SYSCALLS).zip([false, true]) {
        for (traits, number) in table.iter_mut().zip(0..) {
            let Some(name) = Native::syscall_name(number, compat) else { continue };
            *traits = traits_of(name);
            if !compat && CLIENT_SYSCALLS.contains(&name) {
                config.client_syscalls[number as usize / 64] |= 1 << (number % 64);
            }
        }
    }
    Ok(config)
}

fn traits_of(name: &str) -> SyscallTraits {
    let is_in = |names: &str| names.split(' ').any(|listed| listed == name);
    match name {
        "splice" => SyscallTraits::FIRST_FD | SyscallTraits::THIRD_FD,
        "socket" => SyscallTraits::SOCKET | SyscallTraits::MAKES_SOCKET,
        "socketpair" | "socketcall" => SyscallTraits::SOCKET,
        "rt_sigreturn" | "sigreturn" => SyscallTraits::SIGNAL_RETURN,
        "mmap" => SyscallTraits::MAPS,
        "clone" | "clone3" | "fork" | "vfork" => SyscallTraits::FORKS,
        "seccomp" => SyscallTraits::SANDBOXES,
        "prctl" => SyscallTraits::SANDBOXES | SyscallTraits::PRCTL,
        "uprobe" | "uretprobe" => SyscallTraits::PROBE_TRAP,
        _ if is_in(ON_DESCRIPTORS) || is_in(ON_SOCKETS) => SyscallTraits::FIRST_FD,
        _ => SyscallTraits::empty(),
    }
}

/// This union of the kernel's is as large as a stack.
fn kernel_stack_bytes(layouts: &Layouts) -> u32 {
    layouts.structure_bytes("thread_union").unwrap_or(16 << 10)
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
        task_state: needed("task_struct.state").or_else(|_| needed("task_struct.__state"))?,
        task_on_cpu: needed("task_struct.on_cpu")?,
        task_cpu: needed("task_struct.cpu").or_else(|_| needed("task_struct.thread_info.cpu"))?,
        task_status: needed(Native::COMPAT_STATUS_FIELD)?,
        task_faults_disabled: needed("task_struct.pagefault_disabled")?,
        task_comm: needed("task_struct.comm")?,
        task_files: needed("task_struct.files")?,
        task_thread_pid: needed("task_struct.thread_pid")?,
        task_group_leader: needed("task_struct.group_leader")?,
        task_real_parent: needed("task_struct.real_parent")?,
        task_real_cred: needed("task_struct.real_cred")?,
        task_runtime: needed("task_struct.se.sum_exec_runtime")?,
        task_signal: needed("task_struct.signal")?,
        signal_maxrss: needed("signal_struct.maxrss")?,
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
        cfs_rq_throttled_time: (["self", "pelt", "task"].into_iter())
            .map(|clock| of_queue(&format!("cfs_rq.throttled_clock_{clock}_time")))
            .find(|&offset| offset != 0)
            .unwrap_or(0),
        task_stack: optional("task_struct.stack"),
        stack_registers: kernel_stack_bytes(layouts)
            .saturating_sub(layouts.structure_bytes("pt_regs").unwrap_or(0)),
        task_utask: optional("task_struct.utask"),
        uprobe_task_active: optional("uprobe_task.active_uprobe"),
        task_cgroups: optional("task_struct.cgroups"),
        css_set_cgroup: optional("css_set.dfl_cgrp"),
        cgroup_node: optional("cgroup.kn"),
        kernfs_node_id: optional("kernfs_node.id"),
        rq_clock: needed("rq.clock")?,
        rq_curr: needed("rq.curr")?,
        task_run_delay: of_queue("task_struct.sched_info.run_delay"),
        task_last_queued: of_queue("task_struct.sched_info.last_queued"),
    })
}
