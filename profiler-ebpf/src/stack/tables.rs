//! The maps for stacks. The daemon shrinks them to one entry for a run that records none.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use ktau_common::id::Handle;
use ktau_common::shared::Shared;
use ktau_common::stack::costs::CostCache;
use ktau_common::stack::trie::{self, Bucket};
use ktau_common::stack::{PROCESSES, ProcessCode, StackId, ThreadStack};
use ktau_common::task::{Task, TaskOptions};

use crate::config::config;
use crate::maps;

const MMAPABLE: usize = BPF_F_MMAPABLE as usize;

/// A stack that the daemon has been told of. Another may take its place, and it is then sent again.
#[repr(C)]
pub struct Sent {
    pub id: Shared<StackId>,
    pub repeats: Shared<u64>,
}

#[btf_map]
static STACK_THREADS: Array<ThreadStack, 1, MMAPABLE> = Array::new();
#[btf_map]
static STACK_COSTS: Array<CostCache, 1, MMAPABLE> = Array::new();
#[btf_map]
static STACK_PROCESSES: Array<ProcessCode, 1, MMAPABLE> = Array::new();
#[btf_map]
static STACK_TRIE: Array<Bucket, 1, MMAPABLE> = Array::new();
#[btf_map]
static STACKS_SENT: Array<Sent, 1> = Array::new();

#[inline(always)]
pub fn has_stacks(thread: &Task) -> bool {
    config!(stacks) != 0 && thread.options.get().contains(TaskOptions::STACKS)
}

/// The thread's state, if its stacks are recorded just now.
#[inline(always)]
pub fn recording(thread: &Task) -> Option<&'static ThreadStack> {
    if !has_stacks(thread) {
        return None;
    }
    thread_stack(thread).filter(|state| state.is_paused.get() == 0)
}

#[inline(always)]
pub fn thread_stack(thread: &Task) -> Option<&'static ThreadStack> {
    STACK_THREADS.get(number_of(thread))
}

#[inline(always)]
pub fn cost_cache(thread: &Task) -> Option<&'static CostCache> {
    STACK_COSTS.get(number_of(thread))
}

#[inline(always)]
pub fn process_code(pid: u32) -> Option<&'static ProcessCode> {
    STACK_PROCESSES.get(pid % PROCESSES)
}

#[inline(always)]
pub fn bucket(hash: u64) -> Option<&'static Bucket> {
    STACK_TRIE.get(trie::bucket_of(hash))
}

#[inline(always)]
pub fn sent(id: StackId) -> Option<&'static Sent> {
    STACKS_SENT.get(id.0 as u32 % ktau_common::stack::SENT_STACKS)
}

#[inline(always)]
pub fn number_of(thread: &Task) -> u32 {
    thread.handle.get().map_or(0, Handle::get)
}

/// The inverse of [`number_of`], with the thread's state.
#[inline(always)]
pub fn numbered(number: u32) -> Option<(&'static Task, &'static ThreadStack)> {
    Some((maps::task(Handle::new(number)?)?, STACK_THREADS.get(number)?))
}
