//! Page faults. On x86_64 a tracepoint opens one, which is cheaper than the perf event
//! `page-faults`. Only perf events tell of its end; returning 0 keeps perf from taking a sample.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
#[cfg(bpf_target_arch = "x86_64")]
use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use ktau_common::key::Kind;

use crate::arch::{Arch, Native};
#[cfg(bpf_target_arch = "x86_64")]
use crate::kernel::KernelTask;
use crate::memory::{Typed, is_user_address};
use crate::thread::Thread;
use crate::{probe, stack, wait};

#[cfg(bpf_target_arch = "x86_64")]
#[btf_tracepoint(function = "page_fault_user")]
pub fn page_fault_user(context: BtfTracePointContext) -> i32 {
    begin(context.arg(0), |thread| stack::enter(thread.0))
}

#[cfg(bpf_target_arch = "x86_64")]
#[btf_tracepoint(function = "page_fault_kernel")]
pub fn page_fault_kernel(context: BtfTracePointContext) -> i32 {
    // Code that cannot sleep gets an error in place of the page, and no end follows.
    if KernelTask::current().has_faults_disabled() { 0 } else { begin(context.arg(0), drop) }
}

/// The event leaves out the faults of code that cannot sleep.
#[cfg(bpf_target_arch = "aarch64")]
#[perf_event]
pub fn page_fault(context: PerfEventContext) -> u32 {
    let event = Typed(context.as_ptr().cast());
    let is_from_user = is_user_address(event.load(Native::REGISTERS.instruction_pointer));
    begin(event.load(Native::SAMPLE_ADDRESS), |thread| {
        if is_from_user {
            stack::enter(thread.0);
        }
    });
    0
}

#[perf_event]
pub fn minor_fault(_: PerfEventContext) -> u32 {
    end(Kind::MinorFault)
}

#[perf_event]
pub fn major_fault(context: PerfEventContext) -> u32 {
    end(Kind::MajorFault);
    if let Some(thread) = faulting() {
        let address = Typed(context.as_ptr().cast()).load(Native::SAMPLE_ADDRESS);
        wait::outcome::name_mapped_file(thread, address);
    }
    0
}

#[inline(always)]
fn begin(address: u64, before: impl FnOnce(Thread)) -> i32 {
    if is_user_address(address)
        && let Some(thread) = faulting()
    {
        before(thread);
        thread.frames().fault_begin(&thread);
    }
    0
}

#[inline(always)]
fn end(kind: Kind) -> u32 {
    if let Some(thread) = faulting() {
        thread.frames().fault_end(&thread, kind);
    }
    0
}

#[inline(always)]
fn faulting() -> Option<Thread> {
    Thread::current().filter(|&thread| !probe::is_stepping(thread))
}
