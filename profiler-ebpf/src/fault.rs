//! Page faults. A tracepoint opens one, which is cheaper than the perf event `page-faults`. Only
//! perf events tell of its end; returning 0 keeps perf from taking a sample.

use aya_ebpf::macros::{btf_tracepoint, perf_event};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext};
use ktau_common::key::Kind;

use crate::kernel::KernelTask;
use crate::maps::config;
use crate::thread::Thread;
use crate::{arch, probe};

#[btf_tracepoint(function = "page_fault_user")]
pub fn page_fault_user(context: BtfTracePointContext) -> i32 {
    begin(context.arg(0))
}

#[btf_tracepoint(function = "page_fault_kernel")]
pub fn page_fault_kernel(context: BtfTracePointContext) -> i32 {
    // Code that cannot sleep gets an error in place of the page, and no end follows.
    match KernelTask::current().0.field::<u32>(config!(offsets.task_faults_disabled)) {
        0 => begin(context.arg(0)),
        _ => 0,
    }
}

#[perf_event]
pub fn minor_fault(_: PerfEventContext) -> u32 {
    end(Kind::MinorFault)
}

#[perf_event]
pub fn major_fault(_: PerfEventContext) -> u32 {
    end(Kind::MajorFault)
}

#[inline(always)]
fn begin(address: u64) -> i32 {
    if arch::is_user_address(address)
        && let Some(thread) = faulting()
    {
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
