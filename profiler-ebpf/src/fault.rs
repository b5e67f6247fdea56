//! Page faults, from the software perf events. Returning 0 keeps perf from taking a sample.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use ktau_common::key::Kind;

use crate::probe;
use crate::thread::Thread;

#[perf_event]
pub fn page_fault(_: PerfEventContext) -> u32 {
    if let Some(thread) = faulting() {
        thread.frames().fault_begin(&thread);
    }
    0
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
