//! Perf counters. Each CPU has its own, and what they gain while a thread runs there is the
//! thread's.
//!
//! So a thread is counted from its birth, and neither it nor the daemon keeps a descriptor for it.

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::btf_maps::PerfEventArray;
use aya_ebpf::helpers::generated::bpf_perf_event_read;
use aya_ebpf::macros::btf_map;
use ktau_common::accounting::Repair;
use ktau_common::key::{Key, Kind};
use ktau_common::message::StreamEvent;
use ktau_common::shared::checked;
use ktau_common::task::{MAX_COUNTERS, SwitchGain, TaskOptions};

use crate::config::config;
use crate::kernel;
use crate::maps;
use crate::thread::Thread;

// The loader gives each of these one entry for each CPU, and no more.
#[btf_map]
static COUNTER_0: PerfEventArray = PerfEventArray::new();
#[btf_map]
static COUNTER_1: PerfEventArray = PerfEventArray::new();
#[btf_map]
static COUNTER_2: PerfEventArray = PerfEventArray::new();
#[btf_map]
static COUNTER_3: PerfEventArray = PerfEventArray::new();

/// Gives the current thread what the counters have gained since they were last read for it.
#[inline(always)]
pub fn collect(thread: Thread) {
    if has_counters(thread) {
        read_all(thread, thread.is_counting());
    }
}

/// For a thread that is about to run on this CPU, which has the number `cpu`.
#[inline(always)]
pub fn restart(thread: Thread, cpu: u32) {
    if has_counters(thread) {
        read_all(thread, false);
        thread.0.counters_cpu.set(cpu);
    }
}

/// The same once the switch is over, and has been counted already. A move to another CPU and back
/// during one wait goes unnoticed.
#[inline(always)]
pub fn restart_after_switch(thread: Thread, cpu: u32) {
    let Some(control) = maps::control().filter(|_| has_counters(thread)) else { return };
    let has_migrated = thread.0.counters_cpu.get() != cpu;
    restart(thread, cpu);
    for (last, gain) in thread.0.counters_read.iter().zip(&control.switch_gains) {
        let gained = match gain.get() {
            SwitchGain::Nothing => 0,
            SwitchGain::One => 1,
            SwitchGain::OneIfMigrated => has_migrated.into(),
        };
        last.set(last.get().saturating_sub(gained));
    }
}

#[inline(always)]
fn has_counters(thread: Thread) -> bool {
    config!(counters) != 0 && thread.has(TaskOptions::COUNT)
}

#[inline(always)]
fn read_all(thread: Thread, is_its_own: bool) {
    let counters: [_; MAX_COUNTERS] = [&COUNTER_0, &COUNTER_1, &COUNTER_2, &COUNTER_3];
    for (index, counter) in counters.into_iter().enumerate() {
        if (index as u64) < config!(counters) {
            gain(thread, index, value_plus_one(counter), is_its_own);
        }
    }
}

/// 0 if the counter cannot be read. Debian's Linux 6.12 refuses `bpf_perf_event_read_value`.
#[inline(always)]
fn value_plus_one(counter: &PerfEventArray) -> u64 {
    let map = core::ptr::from_ref(counter).cast_mut().cast();
    // SAFETY: the pointer is to a perf event array.
    let value = unsafe { bpf_perf_event_read(map, BPF_F_CURRENT_CPU) };
    // An error is negative, and no count gets that far.
    if (value as i64) < 0 { 0 } else { value + 1 }
}

#[inline(never)]
fn gain(thread: Thread, index: usize, now: u64, is_its_own: bool) {
    let Some(last) = checked(&thread.0.counters_read, index) else { return };
    let before = last.get();
    last.set(now);
    if now == 0 {
        return thread.frames().count(Repair::CounterUnread);
    }
    if !is_its_own || before == 0 || now <= before {
        return;
    }
    let key = Key::new(Kind::Counter, index as u32);
    let Some(slot) = maps::slot(thread.0.slot.get()).filter(|slot| slot.count(key, now - before))
    else {
        return thread.frames().count(Repair::CounterUnread);
    };
    if thread.has(TaskOptions::STREAM) {
        let (amount, stamp) = (now - before, thread.stamp(slot));
        thread.stream(kernel::now_ns(), StreamEvent::Count { key, amount, stamp });
    }
}
