//! The maps.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, CgroupArray, HashMap, LruHashMap, Queue, RingBuf};
use aya_ebpf::macros::btf_map;
use ktau_common::id::{Handle, SlotId};
use ktau_common::message::LifecycleEvent;
use ktau_common::shared::Shared;
use ktau_common::slot::{CHUNK_SLOTS, MAX_CHUNKS, SLOT_BYTES, Slot};
use ktau_common::task::{Control, Cpu, Holder, MAX_TASKS, MAX_TIDS, TIDS_PER_PAGE, Task};

const MMAPABLE: usize = BPF_F_MMAPABLE as usize;
const TASK_COUNT: usize = MAX_TASKS as usize;
const TID_PAGES: usize = (MAX_TIDS / TIDS_PER_PAGE) as usize;
/// A sleeping daemon is woken after this many lifecycle events, to keep up the supply of slots.
const EVENTS_PER_WAKEUP: u64 = 64;

type TidPage = [Shared<u16>; TIDS_PER_PAGE as usize];
type Chunk = Array<[u64; SLOT_BYTES / 8], { CHUNK_SLOTS as usize }, MMAPABLE>;

/// From thread id to handle: one load tells an untraced thread that it is not wanted.
#[btf_map]
static HANDLES: Array<TidPage, TID_PAGES, MMAPABLE> = Array::new();
#[btf_map]
static TASKS: Array<Task, TASK_COUNT, MMAPABLE> = Array::new();
#[btf_map]
static CHUNKS: ArrayOfMaps<Chunk, { MAX_CHUNKS as usize }> = ArrayOfMaps::new();
/// The daemon gives this an entry for each possible CPU.
#[btf_map]
static CPUS: Array<Cpu, 1> = Array::new();
#[btf_map]
static CONTROL: Array<Control, 1, MMAPABLE> = Array::new();
#[btf_map]
pub static FREE_HANDLES: Queue<u32, TASK_COUNT> = Queue::new();
#[btf_map]
pub static FREE_SLOTS: Queue<u32, { 2 * TASK_COUNT }> = Queue::new();
/// The spare slots that the daemon has read, each with its `spare_owner`.
#[btf_map]
pub static SPARE_SLOTS: HashMap<u32, u64, 4096> = HashMap::new();
/// The processes to adopt, by their pid in the daemon's namespace.
#[btf_map]
pub static WANTED: HashMap<u32, u32, 1024> = HashMap::new();
#[btf_map]
pub static CGROUP: CgroupArray<1> = CgroupArray::new();
#[btf_map]
pub static CULPRITS: LruHashMap<Holder, u32, 4096> = LruHashMap::new();
#[btf_map]
pub static LIFECYCLE: RingBuf<u64, { 4 << 20 }> = RingBuf::new();
/// The daemon enlarges this when it has a use for it.
#[btf_map]
pub static STREAM: RingBuf<u64, 4096> = RingBuf::new();

#[inline(always)]
pub fn handle_of(tid: u32) -> Option<&'static Shared<u16>> {
    Some(&HANDLES.get(tid / TIDS_PER_PAGE)?[(tid % TIDS_PER_PAGE) as usize])
}

#[inline(always)]
pub fn set_handle(tid: u32, handle: Option<Handle>) {
    if let Some(entry) = handle_of(tid) {
        entry.set(handle.map_or(0, Handle::get) as u16);
    }
}

#[inline(always)]
pub fn task(handle: Handle) -> Option<&'static Task> {
    TASKS.get(handle.get())
}

#[inline(always)]
pub fn slot(id: Option<SlotId>) -> Option<&'static Slot> {
    // No slot is looked up like any other, in the chunk that is never installed.
    let id = id.map_or(0, SlotId::get);
    let words = CHUNKS.get_value_ptr_mut(id / CHUNK_SLOTS, &(id % CHUNK_SLOTS))?;
    // SAFETY: the value has a slot's size, and any bytes are a valid slot.
    Some(unsafe { &*words.cast() })
}

#[inline(always)]
pub fn cpu(number: u32) -> Option<&'static Cpu> {
    CPUS.get(number)
}

#[inline(always)]
pub fn control() -> Option<&'static Control> {
    CONTROL.get(0)
}

/// Waking the daemon costs the thread an interrupt, so only urgent events do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Normal,
    Urgent,
}

impl Urgency {
    #[inline(always)]
    pub fn urgent_if(is_urgent: bool) -> Self {
        if is_urgent { Self::Urgent } else { Self::Normal }
    }
}

/// Tells the daemon. False if the ring is full, which is counted.
///
/// Messages are built in the ring: on the stack, older verifiers refuse their unwritten padding.
#[inline(always)]
pub fn notify(event: LifecycleEvent, urgency: Urgency) -> bool {
    let Some(control) = control() else { return false };
    let due = control.lifecycle_events.fetch_add(1) % EVENTS_PER_WAKEUP == EVENTS_PER_WAKEUP - 1;
    let Some(mut entry) = LIFECYCLE.reserve_untyped(0) else {
        control.lifecycle_events_lost.fetch_add(1);
        return false;
    };
    entry.write(event);
    entry.submit(wakeup_flags(urgency == Urgency::Urgent || due));
    true
}

#[inline(always)]
pub fn wakeup_flags(wakes: bool) -> u64 {
    if wakes { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}
