//! All that is specific to x86_64.

use super::Arch;

/// The x32 ABI's own numbers, from 512 on.
const X32_SYSCALLS: &str = "rt_sigaction rt_sigreturn ioctl readv writev recvfrom sendmsg recvmsg \
    execve ptrace rt_sigpending rt_sigtimedwait rt_sigqueueinfo sigaltstack timer_create mq_notify \
    kexec_load waitid set_robust_list get_robust_list vmsplice move_pages preadv pwritev \
    rt_tgsigqueueinfo recvmmsg sendmmsg process_vm_readv process_vm_writev setsockopt getsockopt \
    io_setup io_submit execveat preadv2 pwritev2";

pub struct X86_64;

impl Arch for X86_64 {
    const COMPAT_STATUS_FIELD: &'static str = "task_struct.thread_info.status";
    /// `preempt_count` is a per-CPU variable.
    const PREEMPT_COUNT_FIELD: Option<&'static str> = None;
    const FAULT_TRACEPOINTS: &'static [&'static str] = &["page_fault_user", "page_fault_kernel"];
    const VECTORS: &'static [(u32, &'static str)] = &[
        (0xec, "local_timer"),
        (0xfd, "reschedule"),
        (0xfc, "call_function"),
        (0xfb, "call_function_single"),
        (0xf6, "irq_work"),
        (0xf7, "x86_platform_ipi"),
        (0xfa, "thermal_apic"),
        (0xf9, "threshold_apic"),
        (0xf4, "deferred_error_apic"),
        (0xfe, "error_apic"),
        (0xff, "spurious_apic"),
    ];
    const TYPICAL_PROBES: [u64; 2] = [0, 2];
    const THREAD_POINTER_FIELD: &'static str = "task_struct.thread.fsbase";

    #[inline(never)]
    fn object() -> &'static [u8] {
        aya::include_bytes_aligned!("../../bpf/x86_64.o")
    }

    fn baseline_object() -> Option<&'static [u8]> {
        Some(aya::include_bytes_aligned!("../../bpf/x86_64-baseline.o"))
    }

    fn syscall_name(number: u32, compat: bool) -> Option<&'static str> {
        match (compat, number) {
            (true, _) => syscalls::x86::Sysno::new(number as usize).map(|call| call.name()),
            (false, 335) => Some("uretprobe"),
            (false, 336) => Some("uprobe"),
            (false, 512..) => X32_SYSCALLS.split(' ').nth(number as usize - 512),
            (false, _) => syscalls::x86_64::Sysno::new(number as usize).map(|call| call.name()),
        }
    }

    #[unsafe(naked)]
    extern "C" fn typical_function() {
        std::arch::naked_asm!("push rbp", "pop rbp", "ret");
    }
}
