//! Uprobes. The daemon pairs the hits, and charges to them the kernel spans that it gets in
//! between.
//!
//! An exception or a `longjmp` leaves a function without passing a probe. So that the time after
//! that is not the function's, the innermost calls are remembered with their return addresses, and
//! checked against the stack at each system call and timer interrupt.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use ktau_common::arch::IS_AARCH64;
use ktau_common::message::{CookieFlags, StreamEvent};
use ktau_common::task::{ProbedCall, TaskOptions};

use crate::arch::{Arch, Native, Registers};
use crate::config::config;
use crate::counters;
use crate::kernel::{self, KernelTask};
use crate::memory::Typed;
use crate::thread::Thread;

/// A stack pointer further above a call than this is taken to be on another stack.
const SAME_STACK_BYTES: u64 = 64 << 10;

#[uprobe]
pub fn probe_hit(context: ProbeContext) -> u32 {
    #[cfg(not(feature = "baseline"))]
    avoid_private_stack(&context);
    let Some(thread) = Thread::current().filter(|thread| thread.has(TaskOptions::STREAM)) else {
        return 0;
    };
    let registers = Registers(Typed(context.as_ptr().cast()));
    let stack_pointer = registers.stack_pointer();
    // SAFETY: the argument is this program's context.
    let cookie = unsafe { bpf_get_attach_cookie(context.as_ptr()) };
    thread.0.in_probe.set(1);
    let role = CookieFlags::from_bits_truncate(cookie);
    if !role.is_empty() {
        forget_calls(thread, stack_pointer);
    }
    if role - CookieFlags::HAS_FRAME_RECORD == CookieFlags::ENTERS {
        let calls = &thread.0.probed_calls;
        for index in (1..calls.len()).rev() {
            calls[index].set(calls[index - 1].get());
        }
        let (return_address, point) = (registers.return_address(), cookie as u32);
        let has_record = IS_AARCH64 && role.contains(CookieFlags::HAS_FRAME_RECORD);
        let outer_frame = if has_record { registers.frame_pointer() as u32 } else { 0 };
        calls[0].set(ProbedCall { stack_pointer, return_address, point, outer_frame });
    }
    counters::collect(thread);
    let cpu_flags = registers.flags();
    thread.stream(kernel::now_ns(), StreamEvent::ProbeHit { cookie, stack_pointer, cpu_flags });
    thread.0.in_probe.set(0);
    0
}

/// Since Linux 6.13 a program's stack may be the CPU's own, which a thread that preempts this program
/// and hits a probe would overwrite. A program with a tail call, even a dead one, keeps its task's.
#[cfg(not(feature = "baseline"))]
#[inline(always)]
fn avoid_private_stack(context: &ProbeContext) {
    use aya_ebpf::helpers::generated::bpf_tail_call;

    static IS_REACHED: u64 = 0;
    if crate::config::configured(&IS_REACHED) != 0 {
        // SAFETY: the verifier knows the constant, and removes the call.
        unsafe { bpf_tail_call(context.as_ptr(), core::ptr::null_mut(), 0) };
    }
}

/// Tells the daemon of the probed calls that the current thread has left unseen.
#[inline(always)]
pub fn check_calls(thread: Thread) {
    if thread.0.probed_calls[0].get().stack_pointer != 0 && thread.0.in_probe.get() == 0 {
        check_each_call(thread);
    }
}

#[inline(never)]
fn check_each_call(thread: Thread) {
    thread.0.in_probe.set(1);
    let registers = KernelTask::current().registers();
    let stack_pointer = registers.stack_pointer();
    let mut outermost_left = 0;
    for call in &thread.0.probed_calls {
        let call = call.get();
        if call.stack_pointer == 0 {
            break;
        }
        let is_popped = stack_pointer.wrapping_sub(call.stack_pointer + 1) < SAME_STACK_BYTES;
        if is_popped || Native::has_lost(registers.0, call) {
            outermost_left = call.stack_pointer;
        }
    }
    if outermost_left != 0 {
        forget_calls(thread, outermost_left);
        thread.stream(kernel::now_ns(), StreamEvent::Unwound { stack_pointer: outermost_left });
    }
    thread.0.in_probe.set(0);
}

/// Forgets the calls at and below a stack pointer.
#[inline(never)]
fn forget_calls(thread: Thread, stack_pointer: u64) {
    let calls = &thread.0.probed_calls;
    for _ in 0..calls.len() {
        if calls[0].get().stack_pointer.wrapping_sub(1) >= stack_pointer {
            break;
        }
        for index in 1..calls.len() {
            calls[index - 1].set(calls[index].get());
        }
        calls[calls.len() - 1].set(ProbedCall::default());
    }
}

/// True while the kernel steps over a probed instruction, in a page that the program does not know.
#[inline(always)]
pub fn is_stepping(thread: Thread) -> bool {
    thread.has(TaskOptions::STREAM) && config!(offsets.uprobe_task_active) != 0 && {
        let state = KernelTask::current().0.follow(config!(offsets.task_utask));
        // It is null until the thread has met a uprobe.
        !state.0.is_null() && !state.follow(config!(offsets.uprobe_task_active)).0.is_null()
    }
}
