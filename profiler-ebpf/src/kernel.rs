//! Reads the kernel's structures, at offsets that the daemon found in its BTF.

use aya_ebpf::helpers::generated::{
    bpf_get_current_task_btf, bpf_ktime_get_ns, bpf_probe_read_kernel, bpf_task_pt_regs,
};
use ktau_common::config::CAST_STAND_IN;
use ktau_common::task::{Control, Ids};

use crate::arch::Registers;
use crate::maps::config;

/// `PF_IO_WORKER | PF_KTHREAD`
const KERNEL_WORKER_FLAGS: u32 = 0x10 | 0x20_0000;
/// `struct upid` is a number and, after it, a pointer to the namespace.
const UPID_BYTES: u32 = 16;
const UPID_NAMESPACE: u32 = 8;

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { bpf_ktime_get_ns() }
}

/// A pointer whose type the verifier knows, so that its fields are plain loads.
#[derive(Clone, Copy)]
pub struct Typed(pub *const u8);

impl Typed {
    #[inline(always)]
    pub fn field<T: Copy>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the access against the type, and a bad address reads as 0.
        unsafe { self.0.add(offset as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.field(offset))
    }

    #[inline(always)]
    pub fn untyped(self) -> Address {
        Address(self.0 as u64)
    }
}

/// Any kernel address. A read gives 0 if it fails.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Address {
    #[inline(always)]
    pub fn field<T: Copy + Default>(self, offset: u32) -> T {
        let (address, word_type) = (self.0 + u64::from(offset), config!(word_type));
        if size_of::<T>() <= size_of::<u64>() && word_type != 0 {
            return cast(address, word_type).field(0);
        }
        let mut value = T::default();
        copy(&raw mut value, address as *const T);
        value
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.field(offset))
    }
}

/// The verifier reduces this to a move, so a read is one load where [`copy`] is three calls.
#[inline(always)]
fn cast(address: u64, btf_type: u64) -> Typed {
    type Cast = extern "C" fn(u64, u64) -> *const u8;
    // SAFETY: in eBPF a function's address is its number, and the daemon replaces this one.
    let cast = unsafe { core::mem::transmute::<usize, Cast>(CAST_STAND_IN as usize) };
    Typed(cast(address, btf_type))
}

/// Copies a value too large for the stack, or zeroes it if `from` cannot be read.
#[inline(always)]
pub fn copy<T>(to: *const T, from: *const T) {
    // SAFETY: the verifier checks that `to` has room, and the helper that `from` is readable.
    unsafe { bpf_probe_read_kernel(to.cast_mut().cast(), size_of::<T>() as u32, from.cast()) };
}

#[inline(always)]
pub fn zero<T>(value: &T) {
    copy(value, core::ptr::null());
}

/// A `struct task_struct`.
#[derive(Clone, Copy)]
pub struct KernelTask(pub Typed);

impl KernelTask {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing and cannot fail.
        Self(Typed(unsafe { bpf_get_current_task_btf() }.cast()))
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

    #[inline(always)]
    pub fn registers(self) -> Registers {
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
