//! The maps, and the configuration that the daemon fills in.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, CgroupArray, HashMap, LruHashMap, Queue, RingBuf};
use aya_ebpf::macros::btf_map;
use ktau_common::config::Config;
use ktau_common::message::{Notice, Streamed, What};
use ktau_common::shared::Shared;
use ktau_common::slot::{CHUNK_SLOTS, MAX_CHUNKS, SLOT_BYTES, Slot};
use ktau_common::task::{
    Control, Handle, HolderIdentity, MAX_TASKS, MAX_TIDS, SlotId, TIDS_PER_PAGE, Task,
};

const MMAPABLE: usize = BPF_F_MMAPABLE as usize;
const TASK_COUNT: usize = MAX_TASKS as usize;
const TID_PAGES: usize = (MAX_TIDS / TIDS_PER_PAGE) as usize;
/// A sleeping daemon is woken after this many notices, to keep up the supply of slots.
const NOTICES_PER_WAKEUP: u64 = 64;

type TidPage = [Shared<u16>; TIDS_PER_PAGE as usize];
type Chunk = Array<[u64; SLOT_BYTES / 8], { CHUNK_SLOTS as usize }, MMAPABLE>;

#[unsafe(no_mangle)]
pub static CONFIG: Config = Config::ZERO;

/// Reads a field of [`CONFIG`] that the compiler must not take for the zero above.
macro_rules! config {
    ($($field:tt)+) => {
        $crate::maps::configured(&$crate::maps::CONFIG.$($field)+)
    };
}
pub(crate) use config;

#[inline(always)]
pub fn configured<T: Copy>(field: &T) -> T {
    // SAFETY: the pointer comes from a reference.
    unsafe { core::ptr::read_volatile(field) }
}

/// From thread id to handle: one load tells an untraced thread that it is not wanted.
#[btf_map]
static HANDLES: Array<TidPage, TID_PAGES, MMAPABLE> = Array::new();
#[btf_map]
static TASKS: Array<Task, TASK_COUNT, MMAPABLE> = Array::new();
#[btf_map]
static CHUNKS: ArrayOfMaps<Chunk, { MAX_CHUNKS as usize }> = ArrayOfMaps::new();
#[btf_map]
static CONTROL: Array<Control, 1, MMAPABLE> = Array::new();
#[btf_map]
pub static FREE_HANDLES: Queue<Handle, TASK_COUNT> = Queue::new();
#[btf_map]
pub static FREE_SLOTS: Queue<SlotId, { 2 * TASK_COUNT }> = Queue::new();
/// The processes to adopt, by their pid in the daemon's namespace.
#[btf_map]
pub static WANTED: HashMap<u32, u32, 1024> = HashMap::new();
#[btf_map]
pub static CGROUP: CgroupArray<1> = CgroupArray::new();
#[btf_map]
pub static CULPRITS: LruHashMap<HolderIdentity, u32, 4096> = LruHashMap::new();
#[btf_map]
pub static NOTICES: RingBuf<Notice, { 4 << 20 }> = RingBuf::new();
/// The daemon enlarges this when it has a use for it.
#[btf_map]
pub static STREAM: RingBuf<Streamed, 4096> = RingBuf::new();

#[inline(always)]
pub fn handle_of(tid: u32) -> Option<&'static Shared<u16>> {
    Some(&HANDLES.get(tid / TIDS_PER_PAGE)?[(tid % TIDS_PER_PAGE) as usize])
}

#[inline(always)]
pub fn task(handle: Handle) -> Option<&'static Task> {
    TASKS.get(handle)
}

#[inline(always)]
pub fn slot(id: SlotId) -> Option<&'static Slot> {
    let words = CHUNKS.get_value_ptr_mut(id / CHUNK_SLOTS, &(id % CHUNK_SLOTS))?;
    // SAFETY: the value has a slot's size, and any bytes are a valid slot.
    Some(unsafe { &*words.cast() })
}

#[inline(always)]
pub fn control() -> Option<&'static Control> {
    CONTROL.get(0)
}

/// Tells the daemon. Waking it costs the thread an interrupt, so only `urgent` news does.
#[inline(never)]
pub fn notify(notice: &Notice, urgent: bool) -> bool {
    let Some(control) = control() else { return false };
    let due = control.notices.fetch_add(1) % NOTICES_PER_WAKEUP == NOTICES_PER_WAKEUP - 1;
    let flags = if urgent || due { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    let sent = NOTICES.output(notice, flags.into()).is_ok();
    if !sent {
        control.notices_lost.fetch_add(1);
    }
    sent
}

#[inline(always)]
pub fn notice(what: What, task: &Task, time_ns: u64, values: [u64; 3]) -> Notice {
    Notice { what, handle: task.handle.get(), time_ns, values }
}
