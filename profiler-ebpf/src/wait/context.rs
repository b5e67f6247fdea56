//! Keeps track of what each CPU is doing, so that a wake-up from an interrupt goes to its cause and
//! never to the task that the interrupt has landed on.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use ktau_common::key::{Key, Kind};
use ktau_common::shared::Shared;

use super::tables;
use crate::arch::{Arch, Native};
use crate::config::config;
use crate::kernel::KernelTask;
use crate::memory::{Address, Typed};

/// The bit of `preempt_count` that is set while a softirq runs.
const IN_SOFTIRQ: u32 = 0x100;
const NET_RX: u32 = 3;

#[repr(C)]
struct Activity {
    irq: Shared<Key>,
    softirq: Shared<Key>,
    /// The `gendisk` whose request the running handler or softirq has completed, or 0.
    irq_disk: Shared<u64>,
    softirq_disk: Shared<u64>,
    /// The task that has sent a packet to this machine, and receives it in a softirq of its own.
    sender: Shared<u64>,
}

#[btf_map]
static WAIT_ACTIVITY: PerCpuArray<Activity, 1> = PerCpuArray::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    Task,
    Softirq,
    Irq,
}

/// On whose behalf the CPU runs.
pub enum Agent {
    /// Nobody can tell, on a kernel without group scheduling.
    Unknown,
    CurrentTask,
    /// With [`Key::NONE`] if its entry was not seen, and with the disk that it serves or null.
    Interrupt(Key, Address),
}

#[inline(always)]
fn activity() -> Option<&'static Activity> {
    if tables::is_on() { WAIT_ACTIVITY.get(0) } else { None }
}

#[inline(always)]
fn context(current: KernelTask) -> Option<Context> {
    let queue = current.run_queue().filter(|_| config!(waits.hardirq_mask) != 0)?;
    let count = Native::preempt_count(current.0, queue);
    Some(match count {
        _ if count & config!(waits.hardirq_mask) != 0 => Context::Irq,
        _ if count & IN_SOFTIRQ != 0 => Context::Softirq,
        _ => Context::Task,
    })
}

#[inline(always)]
pub fn agent(current: KernelTask) -> Agent {
    let (Some(context), Some(cpu)) = (context(current), activity()) else { return Agent::Unknown };
    let is_receiving = cpu.softirq.get() == Key::new(Kind::Softirq, NET_RX);
    match context {
        Context::Task => Agent::CurrentTask,
        Context::Softirq if is_receiving && cpu.sender.get() == current.address() => {
            Agent::CurrentTask
        }
        Context::Softirq => Agent::Interrupt(cpu.softirq.get(), Address(cpu.softirq_disk.get())),
        Context::Irq => Agent::Interrupt(cpu.irq.get(), Address(cpu.irq_disk.get())),
    }
}

/// A handler begins or, with [`Key::NONE`], ends.
#[inline(always)]
pub fn set_irq(key: Key) {
    if let Some(cpu) = activity() {
        cpu.irq.set(key);
        cpu.irq_disk.set(0);
    }
}

#[inline(always)]
pub fn softirq_enter(number: u32) {
    if let Some(cpu) = activity() {
        cpu.softirq.set(Key::new(Kind::Softirq, number));
        cpu.softirq_disk.set(0);
    }
}

#[inline(always)]
pub fn softirq_exit(number: u32) {
    if let Some(cpu) = activity() {
        cpu.softirq.set(Key::NONE);
        if number == NET_RX {
            cpu.sender.set(0);
        }
    }
}

/// Loopback and veth devices pass this as they send.
#[btf_tracepoint(function = "netif_rx")]
pub fn netif_rx(_: BtfTracePointContext) -> i32 {
    let current = KernelTask::current();
    if context(current) == Some(Context::Task)
        && let Some(cpu) = activity()
    {
        cpu.sender.set(current.address());
    }
    0
}

#[btf_tracepoint(function = "block_rq_complete")]
pub fn block_rq_complete(arguments: BtfTracePointContext) -> i32 {
    let request = Typed(arguments.arg(0)).untyped();
    let disk = match config!(waits.request_disk) {
        0 => request.follow(config!(waits.request_queue)).follow(config!(waits.queue_disk)).0,
        offset => request.follow(offset).0,
    };
    match (context(KernelTask::current()), activity()) {
        (Some(Context::Irq), Some(cpu)) => cpu.irq_disk.set(disk),
        (Some(Context::Softirq), Some(cpu)) => cpu.softirq_disk.set(disk),
        _ => {}
    }
    0
}

// For a run that does not measure interrupts, and only wants to know which of them wakes a thread.
// The count tells whether a handler is still running, so their exits need no hook.

#[raw_tracepoint]
pub fn note_device_irq(arguments: RawTracePointContext) -> i32 {
    set_irq(Key::new(Kind::DeviceIrq, arguments.arg(0)));
    0
}

#[raw_tracepoint]
pub fn note_vector(arguments: RawTracePointContext) -> i32 {
    set_irq(Key::new(Kind::Vector, arguments.arg(0)));
    0
}

#[raw_tracepoint]
pub fn note_softirq(arguments: RawTracePointContext) -> i32 {
    softirq_enter(arguments.arg(0));
    0
}
