//! All that is specific to aarch64.

use super::Arch;

pub struct Aarch64;

impl Arch for Aarch64 {
    const COMPAT_STATUS_FIELD: &'static str = "task_struct.thread_info.flags";
    const PREEMPT_COUNT_FIELD: Option<&'static str> = Some("task_struct.thread_info.preempt.count");
    const FAULT_TRACEPOINTS: &'static [&'static str] = &[];
    /// The timer and the interrupts between CPUs pass `irq_handler_entry`, as devices do.
    const VECTORS: &'static [(u32, &'static str)] = &[];
    const TYPICAL_PROBES: [u64; 2] = [0, 8];
    const THREAD_POINTER_FIELD: &'static str = "task_struct.thread.uw.tp_value";

    #[inline(never)]
    fn object() -> &'static [u8] {
        aya::include_bytes_aligned!("../../bpf/aarch64.o")
    }

    /// Without atomic exchange, the programs would have no memory barrier.
    fn baseline_object() -> Option<&'static [u8]> {
        None
    }

    fn syscall_name(number: u32, compat: bool) -> Option<&'static str> {
        match (compat, number) {
            (true, _) => syscalls::arm::Sysno::new(number as usize).map(|call| call.name()),
            // The crate's name for it is not the kernel's.
            (false, 79) => Some("newfstatat"),
            // These are for 32-bit machines that share the table.
            (false, 403..=423) => None,
            (false, _) => syscalls::aarch64::Sysno::new(number as usize).map(|call| call.name()),
        }
    }

    #[unsafe(naked)]
    extern "C" fn typical_function() {
        std::arch::naked_asm!("stp x29, x30, [sp, -16]!", "ldp x29, x30, [sp], 16", "ret");
    }
}
