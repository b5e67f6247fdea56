//! Reads the kernel's structures, at offsets that the daemon found in its BTF.

use aya_ebpf::helpers::generated::{
    bpf_get_current_task, bpf_get_current_task_btf, bpf_ktime_get_ns, bpf_task_pt_regs,
};
use ktau_common::task::{Control, Ids};

use crate::arch::{Arch, Native, Registers};
use crate::config::{config, has_typed_tasks};
use crate::memory::{Address, Typed};

/// `PF_IO_WORKER | PF_KTHREAD`
const KERNEL_WORKER_FLAGS: u32 = 0x10 | 0x20_0000;
pub const PF_EXITING: u32 = 4;
/// `struct upid` is a number and, after it, a pointer to the namespace.
const UPID_BYTES: u32 = 16;
const UPID_NAMESPACE: u32 = 8;

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { bpf_ktime_get_ns() }
}

/// A `struct task_struct`.
#[derive(Clone, Copy)]
pub struct KernelTask(pub Typed);

impl KernelTask {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helpers take nothing and cannot fail.
        Self(Typed(unsafe {
            if has_typed_tasks() {
                bpf_get_current_task_btf().cast()
            } else {
                bpf_get_current_task() as _
            }
        }))
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0.untyped().0
    }

    /// In the first PID namespace, like [`KernelTask::pid`].
    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0.field(config!(offsets.task_pid))
    }

    #[inline(always)]
    pub fn pid(self) -> u32 {
        self.0.field(config!(offsets.task_tgid))
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        self.0.field(config!(offsets.task_state))
    }

    /// The CPU that it runs on or is queued for.
    #[inline(always)]
    pub fn cpu(self) -> u32 {
        self.0.field(config!(offsets.task_cpu))
    }

    /// The task that holds that CPU.
    #[inline(always)]
    pub fn running_on_its_cpu(self) -> Option<Self> {
        self.run_queue().map(|queue| Self(queue.follow(config!(offsets.rq_curr))))
    }

    /// The scheduler's last reading of its clock on that CPU, or 0.
    #[inline(always)]
    pub fn scheduler_clock_ns(self) -> u64 {
        self.run_queue().map_or(0, |queue| queue.field(config!(offsets.rq_clock)))
    }

    /// Only a kernel with group scheduling has a way from a task to its `struct rq`.
    #[inline(always)]
    pub fn run_queue(self) -> Option<Typed> {
        (config!(offsets.cfs_rq_rq) != 0)
            .then(|| self.0.follow(config!(offsets.task_cfs_rq)).follow(config!(offsets.cfs_rq_rq)))
    }

    /// Its time on the CPU, up to its last switch or timer tick.
    #[inline(always)]
    pub fn runtime_ns(self) -> u64 {
        self.0.field(config!(offsets.task_runtime))
    }

    /// How long it has waited for CPUs, by the scheduler's count. Not every kernel keeps one.
    #[inline(always)]
    pub fn run_delay_ns(self) -> Option<u64> {
        (config!(offsets.task_run_delay) != 0)
            .then(|| self.0.field(config!(offsets.task_run_delay)))
    }

    /// How long it has been in its run queue. That comes into the above only after `sched_switch`.
    #[inline(always)]
    pub fn queued_ns(self) -> u64 {
        match self.0.field(config!(offsets.task_last_queued)) {
            0 => 0,
            since_ns => self.scheduler_clock_ns().saturating_sub(since_ns),
        }
    }

    /// Its `struct mm_struct`. Null for a kernel thread, and late in an exit.
    #[inline(always)]
    pub fn memory(self) -> Address {
        self.0.follow(config!(stack_offsets.task_mm)).untyped()
    }

    #[inline(always)]
    pub fn maxrss(self) -> u64 {
        self.0.untyped().follow(config!(offsets.task_signal)).field(config!(offsets.signal_maxrss))
    }

    /// In the version 2 hierarchy. 0 on a kernel without cgroups.
    #[inline(always)]
    pub fn cgroup_id(self) -> u64 {
        if config!(offsets.task_cgroups) == 0 {
            return 0;
        }
        let set = self.0.follow(config!(offsets.task_cgroups));
        let cgroup = set.follow(config!(offsets.css_set_cgroup));
        cgroup.follow(config!(offsets.cgroup_node)).field(config!(offsets.kernfs_node_id))
    }

    #[inline(always)]
    pub fn in_compat_syscall(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_status)) & Native::COMPAT_STATUS != 0
    }

    #[inline(always)]
    pub fn name(self) -> [u64; 2] {
        let offset = config!(offsets.task_comm);
        [self.0.field(offset), self.0.field(offset + 8)]
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(self.0.follow(config!(offsets.task_group_leader)))
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(self.0.follow(config!(offsets.task_real_parent)))
    }

    #[inline(always)]
    pub fn is_kernel_worker(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_flags)) & KERNEL_WORKER_FLAGS != 0
    }

    /// For the current task. A helper that reads this count raises it by one meanwhile.
    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn has_faults_disabled(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_faults_disabled)) > u32::from(!has_typed_tasks())
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_flags)) & PF_EXITING != 0
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        if !has_typed_tasks() {
            let stack: u64 = self.0.field(config!(offsets.task_stack));
            return Registers(Typed((stack + u64::from(config!(offsets.stack_registers))) as _));
        }
        // SAFETY: the verifier checks that this is a task.
        Registers(Typed(unsafe { bpf_task_pt_regs(self.0.0.cast_mut().cast()) } as *const u8))
    }

    #[inline(always)]
    pub fn ids(self, control: &Control) -> Ids {
        let (process, thread) = (Pid::of(self.leader().0.untyped()), Pid::of(self.0.untyped()));
        Ids {
            pid: process.seen_by_daemon(control),
            tid: thread.seen_by_daemon(control),
            inner_pid: process.number(process.level()),
            inner_tid: thread.number(thread.level()),
            host_pid: self.pid(),
            host_tid: self.tid(),
        }
    }

    /// The `struct file` behind a descriptor.
    #[inline(always)]
    pub fn file(self, descriptor: u32) -> Option<Address> {
        let table = self.0.follow(config!(offsets.task_files)).follow(config!(offsets.files_fdt));
        if descriptor >= table.field(config!(offsets.fdtable_max_fds)) {
            return None;
        }
        let files: u64 = table.field(config!(offsets.fdtable_fd));
        let file = Address(files + u64::from(descriptor) * 8).follow(0);
        (file.0 != 0).then_some(file)
    }
}

/// A `struct pid`: a thread's number in each namespace that can see it.
#[derive(Clone, Copy)]
pub struct Pid(Address);

impl Pid {
    #[inline(always)]
    pub fn of(task: Address) -> Self {
        Self(task.follow(config!(offsets.task_thread_pid)))
    }

    #[inline(always)]
    pub fn level(self) -> u32 {
        self.0.field(config!(offsets.pid_level))
    }

    #[inline(always)]
    pub fn namespace(self, level: u32) -> u64 {
        self.0.field(config!(offsets.pid_numbers) + level * UPID_BYTES + UPID_NAMESPACE)
    }

    #[inline(always)]
    fn number(self, level: u32) -> u32 {
        self.0.field(config!(offsets.pid_numbers) + level * UPID_BYTES)
    }

    /// 0 if the daemon cannot see it.
    #[inline(always)]
    pub fn seen_by_daemon(self, control: &Control) -> u32 {
        let level = control.namespace_level.get();
        let visible = self.level() >= level && self.namespace(level) == control.namespace.get();
        if visible { self.number(level) } else { 0 }
    }
}
