//! Work that a system call's arguments call for, and that has to wait for its result.

use ktau_common::config::SyscallTraits;
use ktau_common::message::LifecycleEvent;
use ktau_common::task::{ExitWork, TaskOptions, TaskTraits};

use crate::arch::Registers;
use crate::kernel::KernelTask;
use crate::maps::Urgency;
use crate::thread::Thread;
use crate::{network, sandbox, stack, vfork, wait};

const PROT_EXEC: u64 = 4;
const PR_SET_TSC: u32 = 26;
const PR_TSC_SIGSEGV: u32 = 2;

#[inline(always)]
pub fn plan(thread: Thread, registers: Registers, traits: SyscallTraits, compat: bool) {
    if traits.contains(SyscallTraits::MAKES_SOCKET) {
        thread.0.at_exit.set(ExitWork::ClassifySocket);
    } else if traits.contains(SyscallTraits::MAPS) {
        let is_file = registers.fifth_argument() as i32 >= 0;
        let is_code = registers.third_argument() & PROT_EXEC != 0;
        if thread.has(TaskOptions::PROMPT | TaskOptions::STACKS | TaskOptions::WAITS)
            && is_file
            && is_code
        {
            thread.0.at_exit.set(ExitWork::AnnounceCode);
        }
    } else if traits.contains(SyscallTraits::SANDBOXES) {
        let forbids_clock = traits.contains(SyscallTraits::PRCTL)
            && registers.first_argument(compat) as u32 == PR_SET_TSC
            && registers.second_argument(compat) as u32 == PR_TSC_SIGSEGV;
        let work = if forbids_clock { ExitWork::ForbidClock } else { ExitWork::CheckSandbox };
        thread.0.at_exit.set(work);
    }
}

#[inline(never)]
pub fn perform(thread: Thread, current: KernelTask, result: i64) {
    let work = thread.0.at_exit.get();
    thread.0.at_exit.set(ExitWork::Nothing);
    match work {
        ExitWork::EndVfork => vfork::end(thread),
        _ if result < 0 => {}
        ExitWork::Nothing => {}
        ExitWork::AnnounceCode => {
            stack::code::mapped(thread.0, result as u64);
            if thread.has(TaskOptions::PROMPT) {
                thread.notify(Urgency::Urgent, |task| LifecycleEvent::CodeMapped { task });
            }
        }
        ExitWork::NameReadyFile if result > 0 => wait::outcome::name_ready_file(thread),
        ExitWork::NameReadyFile => {}
        ExitWork::ClassifySocket => {
            thread.frames().classify_syscall(network::class_of_descriptor(current, result as u32));
        }
        ExitWork::ForbidClock => sandbox::restrict(thread, TaskTraits::NO_CLOCK),
        ExitWork::CheckSandbox => sandbox::restrict(thread, sandbox::traits_of(current)),
    }
}
