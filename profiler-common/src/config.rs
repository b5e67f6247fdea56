//! What the daemon tells its programs about the running kernel before it loads them.

use crate::wait::Subject;

/// System call numbers below this have [`Config::syscall_traits`].
pub const SYSCALLS: usize = 512;

/// The number of no helper. The programs call it where they mean the kernel function
/// `bpf_rdonly_cast`, and the daemon puts that in its place, since aya links no kernel functions.
pub const CAST_STAND_IN: u32 = u32::from_le_bytes(*b"cast");

bitflags::bitflags! {
    /// What the programs must do for a system call, beyond timing it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct SyscallTraits: u16 {
        /// The first argument is a descriptor, which may be a socket.
        const FIRST_FD = 1;
        /// So is the third.
        const THIRD_FD = 2;
        /// It always concerns a socket.
        const SOCKET = 4;
        /// It returns a new socket.
        const MAKES_SOCKET = 8;
        const SIGNAL_RETURN = 16;
        /// It may install a seccomp filter.
        const SANDBOXES = 32;
        /// It is `prctl`, which may forbid the cycle counter.
        const PRCTL = 64;
        /// It is a uprobe's way into the kernel, and not the program's.
        const PROBE_TRAP = 128;
        /// It is `mmap`, which may bring a library.
        const MAPS = 256;
        /// It makes a task.
        const FORKS = 512;
    }
}

bitflags::bitflags! {
    /// What older kernels lack. The programs never reach the code for one that is missing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Features: u64 {
        /// `bpf_get_current_task_btf` and `bpf_task_pt_regs`, whose results can be read directly.
        const TYPED_TASKS = 1;
        /// `sched_switch` tells the state in which the last task left.
        const PREVIOUS_STATE = 2;
        /// `bpf_snprintf`, which names the kernel's functions.
        const SNPRINTF = 4;
        const FIND_VMA = 8;
        /// `bpf_get_attach_cookie`, which tells one uprobe from another.
        const COOKIES = 16;
        const LOOP = 32;
        /// An atomic addition can give the old value.
        const FETCH_ADD = 64;
    }
}

/// Byte offsets of kernel fields, named `structure_field`. An optional one is 0 if it is missing.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Offsets {
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_flags: u32,
    pub task_state: u32,
    pub task_on_cpu: u32,
    pub task_cpu: u32,
    pub task_status: u32,
    pub task_faults_disabled: u32,
    pub task_comm: u32,
    pub task_files: u32,
    pub task_thread_pid: u32,
    pub task_group_leader: u32,
    pub task_real_parent: u32,
    pub task_real_cred: u32,
    pub task_runtime: u32,
    pub task_signal: u32,
    pub signal_maxrss: u32,
    pub cred_uid: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub files_fdt: u32,
    pub fdtable_max_fds: u32,
    pub fdtable_fd: u32,
    pub file_inode: u32,
    pub file_private_data: u32,
    pub inode_mode: u32,
    pub inode_ino: u32,
    pub socket_sk: u32,
    pub sock_family: u32,
    pub sock_protocol: u32,
    pub sock_type: u32,
    pub skb_protocol: u32,
    pub skb_data: u32,
    /// In bits.
    pub binprm_secureexec: u32,
    // The rest are optional.
    pub task_seccomp_mode: u32,
    pub task_seccomp_filter: u32,
    pub filter_allowed: u32,
    pub task_cfs_rq: u32,
    pub cfs_rq_rq: u32,
    pub cfs_rq_throttled_time: u32,
    pub rq_curr: u32,
    pub rq_clock: u32,
    pub task_run_delay: u32,
    pub task_last_queued: u32,
    pub task_utask: u32,
    pub uprobe_task_active: u32,
    pub task_stack: u32,
    /// From there to the registers that the task has left user mode with.
    pub stack_registers: u32,
    pub task_cgroups: u32,
    pub css_set_cgroup: u32,
    pub cgroup_node: u32,
    pub kernfs_node_id: u32,
}

/// Read-only once loaded, so the verifier treats every field as a constant.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub offsets: Offsets,
    pub stack_offsets: crate::stack::StackOffsets,
    pub waits: WaitConfig,
    /// Not 0 if some session may record stacks.
    pub stacks: u64,
    /// Not 0 if there is a cgroup whose tasks are adopted as they appear.
    pub has_cgroup: u64,
    /// Not 0 if the system-call tracepoints have their programs.
    pub sees_syscalls: u64,
    /// The BTF id of a structure that begins with a 64-bit integer. 0 without `bpf_rdonly_cast`.
    pub word_type: u64,
    /// Not 0 in a run that may last for ever, whose culprits must not use up their ids.
    pub groups_culprits: u64,
    pub features: Features,
    /// How many perf counters there are.
    pub counters: u64,
    /// A bit for each system call that the client's slow paths make.
    pub client_syscalls: [u64; SYSCALLS / 64],
    /// For the native ABI, then for the 32-bit one.
    pub syscall_traits: [SyscallTraits; 2 * SYSCALLS],
}

impl Config {
    // SAFETY: every field is an integer.
    pub const ZERO: Self = unsafe { core::mem::zeroed() };
}

/// For waits. Offsets are in bytes, and named `structure_field`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WaitConfig {
    /// Not 0 if some session may record waits.
    pub is_on: u64,
    /// `preempt_count` tells an interrupt from a task. It lies this far from a CPU's run queue or,
    /// on aarch64, from the start of its task.
    pub preempt_count_at: u64,
    /// The bits of that count that interrupt handlers set. 0 if the count cannot be found.
    pub hardirq_mask: u32,
    /// In a client's memory: where the innermost open node is noted, and the root.
    pub arena_current: u32,
    pub arena_root: u32,
    pub dentry_hash: u32,
    pub sock_state: u32,
    pub sock_max_backlog: u32,
    pub sock_peer_port: u32,
    pub sock_port: u32,
    pub sock_peer_address: u32,
    pub sock_address: u32,
    pub eventpoll_ready: u32,
    pub epitem_ready_link: u32,
    pub epitem_file: u32,
    pub mm_mmap_lock: u32,
    pub vma_file: u32,
    // The rest are 0 in a kernel that lacks them.
    pub sock_peer_address6: u32,
    pub sock_address6: u32,
    pub unix_address: u32,
    pub unix_peer: u32,
    pub unix_address_length: u32,
    pub unix_address_name: u32,
    /// A request has either of these.
    pub request_disk: u32,
    pub request_queue: u32,
    pub queue_disk: u32,
    pub disk_name: u32,
    /// For the native ABI, then for the 32-bit one.
    pub subjects: [Subject; 2 * SYSCALLS],
}
