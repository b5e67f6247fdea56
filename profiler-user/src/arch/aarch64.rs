//! All that is specific to aarch64.

pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/aarch64.o");
/// Without atomic exchange, the programs would have no memory barrier.
pub static BASELINE_OBJECT: Option<&[u8]> = None;

pub const COMPAT_STATUS_FIELD: &str = "task_struct.thread_info.flags";

pub const PREEMPT_COUNT_FIELD: Option<&str> = Some("task_struct.thread_info.preempt.count");

/// The tracepoints at which page faults begin. Without any, the perf event `page-faults` serves.
pub const FAULT_TRACEPOINTS: &[&str] = &[];

/// The timer and the interrupts between CPUs pass `irq_handler_entry`, as devices do.
pub const VECTORS: [(u32, &str); 0] = [];

pub fn syscall_name(number: u32, compat: bool) -> Option<&'static str> {
    match (compat, number) {
        (true, _) => syscalls::arm::Sysno::new(number as usize).map(|call| call.name()),
        // The crate's name for it is not the kernel's.
        (false, 79) => Some("newfstatat"),
        // These are for 32-bit machines that share the table.
        (false, 403..=423) => None,
        (false, _) => syscalls::aarch64::Sysno::new(number as usize).map(|call| call.name()),
    }
}

/// The offsets in [`typical_function`] at which a plan would put probes.
pub const TYPICAL_PROBES: [u64; 2] = [0, 8];

/// The entry and the return of a function, and nothing between, for measuring what probes cost.
#[unsafe(naked)]
pub extern "C" fn typical_function() {
    std::arch::naked_asm!("stp x29, x30, [sp, -16]!", "ldp x29, x30, [sp], 16", "ret");
}

/// Where a task keeps the address of its thread-local variables.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.uw.tp_value";
