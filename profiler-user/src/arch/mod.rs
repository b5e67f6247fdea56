//! What differs between the machines.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::Aarch64 as Native;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::X86_64 as Native;

/// [`Native`] is the machine that this is built for.
pub trait Arch {
    /// Where a task shows that it is in a 32-bit system call.
    const COMPAT_STATUS_FIELD: &'static str;
    /// Where a task keeps `preempt_count`, if it does.
    const PREEMPT_COUNT_FIELD: Option<&'static str>;
    /// Where a task keeps the address of its thread-local variables.
    const THREAD_POINTER_FIELD: &'static str;
    /// The tracepoints at which page faults begin. Without any, the perf event `page-faults` serves.
    const FAULT_TRACEPOINTS: &'static [&'static str];
    /// The vectors that have `_entry` and `_exit` tracepoints. IRQ is not measured without the first.
    const VECTORS: &'static [(u32, &'static str)];
    /// The offsets in [`Arch::typical_function`] at which a plan would put probes.
    const TYPICAL_PROBES: [u64; 2];

    /// The eBPF programs.
    fn object() -> &'static [u8];

    /// Those for kernels that lack some of what the others use.
    fn baseline_object() -> Option<&'static [u8]>;

    fn syscall_name(number: u32, compat: bool) -> Option<&'static str>;

    /// The entry and the return of a function, and nothing between, for measuring what probes cost.
    extern "C" fn typical_function();
}
