//! Device interrupts, CPU vectors and softirqs.

use aya_ebpf::macros::{btf_tracepoint, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use ktau_common::key::{Key, Kind};

use crate::arch::{Arch, Native};
use crate::thread::Thread;
use crate::{probe, stack, wait};

#[btf_tracepoint(function = "irq_handler_entry")]
pub fn irq_handler_entry(context: BtfTracePointContext) -> i32 {
    wait::context::set_irq(Key::new(Kind::DeviceIrq, context.arg(0)));
    if let Some(thread) = Thread::current() {
        if Native::TIMER_IS_A_DEVICE {
            probe::check_calls(thread);
        }
        stack::interrupt(thread.0);
        thread.frames().irq_enter(&thread, Key::new(Kind::DeviceIrq, context.arg(0)));
    }
    0
}

#[btf_tracepoint(function = "irq_handler_exit")]
pub fn irq_handler_exit(context: BtfTracePointContext) -> i32 {
    exit(Key::new(Kind::DeviceIrq, context.arg(0)))
}

/// A raw tracepoint, so that one loaded program serves every vector.
#[raw_tracepoint]
pub fn vector_entry(context: RawTracePointContext) -> i32 {
    wait::context::set_irq(Key::new(Kind::Vector, context.arg(0)));
    if let Some(thread) = Thread::current() {
        probe::check_calls(thread);
        stack::interrupt(thread.0);
        thread.frames().irq_enter(&thread, Key::new(Kind::Vector, context.arg(0)));
    }
    0
}

#[raw_tracepoint]
pub fn vector_exit(context: RawTracePointContext) -> i32 {
    exit(Key::new(Kind::Vector, context.arg(0)))
}

#[btf_tracepoint(function = "softirq_entry")]
pub fn softirq_entry(context: BtfTracePointContext) -> i32 {
    wait::context::softirq_enter(context.arg(0));
    if let Some(thread) = Thread::current() {
        thread.frames().softirq_enter(&thread, context.arg(0));
    }
    0
}

#[btf_tracepoint(function = "softirq_exit")]
pub fn softirq_exit(context: BtfTracePointContext) -> i32 {
    wait::context::softirq_exit(context.arg(0));
    if let Some(thread) = Thread::current() {
        thread.frames().softirq_exit(&thread, context.arg(0));
    }
    0
}

#[inline(always)]
fn exit(key: Key) -> i32 {
    wait::context::set_irq(Key::NONE);
    if let Some(thread) = Thread::current() {
        thread.frames().irq_exit(&thread, key);
    }
    0
}
