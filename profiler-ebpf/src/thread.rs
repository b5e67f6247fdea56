//! Finds a followed thread, and gives the accounting its clock and its slot.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::bpf_ringbuf_query;
use ktau_common::accounting::{Frames, Meter, Repair, Stay};
use ktau_common::key::{Key, Kind};
use ktau_common::message::{Stamp, Streamed};
use ktau_common::slot::{Added, Level, Slot};
use ktau_common::task::{Task, option, silence};

use crate::kernel::{self, KernelTask};
use crate::maps;

/// The daemon is woken each time that this much more of the stream is waiting.
const STREAM_BATCH_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Thread(pub &'static Task);

impl Thread {
    /// The thread, if it is followed.
    #[inline(always)]
    pub fn of(task: KernelTask) -> Option<Self> {
        let thread = Self::with_tid(task.tid())?;
        (thread.0.address.get() == task.address()).then_some(thread)
    }

    #[inline(always)]
    pub fn with_tid(tid: u32) -> Option<Self> {
        match maps::handle_of(tid)?.get() {
            0 => None,
            handle => maps::task(handle.into()).map(Self),
        }
    }

    /// The thread, if its events count just now.
    #[inline(always)]
    pub fn counting(task: KernelTask) -> Option<Self> {
        Self::of(task).filter(|thread| thread.is_counting())
    }

    #[inline(always)]
    pub fn current() -> Option<Self> {
        Self::counting(KernelTask::current())
    }

    #[inline(always)]
    pub fn is_counting(self) -> bool {
        self.0.silence.get() == silence::NONE
    }

    #[inline(always)]
    pub fn has(self, option: u32) -> bool {
        self.0.options.get() & option != 0
    }

    #[inline(always)]
    pub fn frames(self) -> &'static Frames {
        &self.0.frames
    }

    /// For a stay that has just been added to the thread's `slot`.
    #[inline(always)]
    pub fn stamp(self, slot: &Slot) -> u64 {
        Stamp::new(self.0.slot.get(), slot.generation.get()).0
    }

    #[inline(always)]
    pub fn stream(self, key: Key, time_ns: u64, values: [u64; 3]) {
        self.send(&Streamed { handle: self.0.handle.get(), key, time_ns, values });
    }

    #[inline(never)]
    fn send(self, record: &Streamed) {
        let ring = core::ptr::from_ref(&maps::STREAM).cast_mut().cast();
        // SAFETY: the pointer is to a ring buffer.
        let waiting = unsafe { bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA.into()) };
        let due = waiting >= STREAM_BATCH_BYTES && waiting % STREAM_BATCH_BYTES < 64;
        let flags = if due { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
        if maps::STREAM.output(record, flags.into()).is_err() {
            self.frames().count(Repair::StreamRecordLost);
        }
    }
}

impl Meter for Thread {
    #[inline(always)]
    fn now_ns(&self) -> u64 {
        kernel::now_ns()
    }

    #[inline(always)]
    fn record(&self, level: Level, stay: Stay) -> bool {
        let Some(slot) = maps::slot(self.0.slot.get()) else {
            self.frames().count(Repair::StayLost);
            return false;
        };
        let is_wait = stay.key.is(Kind::RunQueue) || stay.key.is(Kind::Preempted);
        let added = slot.add(level, stay.key, stay.time_ns, stay.exclusive_ns);
        match added {
            Added::Exactly => {}
            Added::Folded if is_wait => self.frames().count(Repair::CulpritFolded),
            Added::Folded => self.frames().count(Repair::RoutineFolded),
            Added::Lost => self.frames().count(Repair::StayLost),
        }
        if self.has(option::STREAM) {
            let values = [stay.time_ns, stay.exclusive_ns, self.stamp(slot)];
            self.stream(stay.key, stay.end_ns, values);
        }
        added != Added::Lost
    }
}
