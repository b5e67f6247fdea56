//! What the daemon tells its programs about the running kernel before it loads them.

/// System call numbers below this have [`Config::syscall_traits`].
pub const SYSCALLS: usize = 512;

/// The number of no helper. The programs call it where they mean the kernel function
/// `bpf_rdonly_cast`, and the daemon puts that in its place, since aya links no kernel functions.
pub const CAST_STAND_IN: u32 = u32::from_le_bytes(*b"cast");

/// What the programs must do for a system call, beyond timing it.
pub mod syscall_trait {
    /// The first argument is a descriptor, which may be a socket.
    pub const FIRST_FD: u16 = 1;
    /// So is the third.
    pub const THIRD_FD: u16 = 2;
    /// It always concerns a socket.
    pub const SOCKET: u16 = 4;
    /// It returns a new socket.
    pub const MAKES_SOCKET: u16 = 8;
    pub const SIGNAL_RETURN: u16 = 16;
    /// It may install a seccomp filter.
    pub const SANDBOXES: u16 = 32;
    /// It is `prctl`, which may forbid the cycle counter.
    pub const PRCTL: u16 = 64;
    /// It is a uprobe's way into the kernel, and not the program's.
    pub const PROBE_TRAP: u16 = 128;
    /// It is `mmap`, which may bring a library.
    pub const MAPS: u16 = 256;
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
    pub task_status: u32,
    pub task_faults_disabled: u32,
    pub task_comm: u32,
    pub task_files: u32,
    pub task_thread_pid: u32,
    pub task_group_leader: u32,
    pub task_real_parent: u32,
    pub task_real_cred: u32,
    pub task_runtime: u32,
    pub task_runtime_before_slice: u32,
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
    pub task_utask: u32,
    pub uprobe_task_active: u32,
}

/// Read-only once loaded, so the verifier treats every field as a constant.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub offsets: Offsets,
    /// Not 0 if there is a cgroup whose tasks are adopted as they appear.
    pub has_cgroup: u64,
    /// The BTF id of a structure that begins with a 64-bit integer. 0 without `bpf_rdonly_cast`.
    pub word_type: u64,
    /// How many perf counters there are.
    pub counters: u64,
    /// A bit for each system call that the client's slow paths make.
    pub client_syscalls: [u64; SYSCALLS / 64],
    /// For the native ABI, then for the 32-bit one.
    pub syscall_traits: [u16; 2 * SYSCALLS],
}

impl Config {
    // SAFETY: every field is an integer.
    pub const ZERO: Self = unsafe { core::mem::zeroed() };
}
