//! Finds a followed thread, and gives the accounting its clock and its slot.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::helpers::generated::bpf_ringbuf_query;
use ktau_common::accounting::{Frames, KernelSpan, Meter, Repair};
use ktau_common::id::{Handle, SlotId};
use ktau_common::key::Key;
use ktau_common::message::{LifecycleEvent, Stamp, StreamEvent, StreamRecord};
use ktau_common::slot::{Level, Slot};
use ktau_common::task::{Task, TaskOptions, TaskState, TaskTraits};

use crate::kernel::{self, KernelTask};
use crate::maps::{self, Urgency};
use crate::{stack, wait_state};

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
        Self::numbered(maps::handle_of(tid)?.get().into())
    }

    /// Its handle, in the form that a global function takes.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.handle.get().map_or(0, Handle::get)
    }

    #[inline(always)]
    pub fn numbered(number: u32) -> Option<Self> {
        maps::task(Handle::new(number)?).map(Self)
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
        self.0.state.get() == TaskState::Counting
    }

    #[inline(always)]
    pub fn has(self, option: TaskOptions) -> bool {
        self.0.options.get().intersects(option)
    }

    #[inline(always)]
    pub fn frames(self) -> &'static Frames {
        &self.0.frames
    }

    /// For the current thread. One born while its process first registered may not know the slot
    /// yet; its leader does.
    #[inline(always)]
    pub fn process_slot(self) -> Option<&'static Slot> {
        let leaders = || Self::of(KernelTask::current().leader())?.0.process_slot.get();
        maps::slot(self.0.process_slot.get().or_else(leaders))
    }

    /// For what has just been added to the thread's `slot`.
    #[inline(always)]
    pub fn stamp(self, slot: &Slot) -> Stamp {
        Stamp::new(self.0.slot.get(), slot.generation.get())
    }

    #[inline(always)]
    pub fn add_traits(self, traits: TaskTraits) {
        self.0.traits.set(self.0.traits.get() | traits);
    }

    /// Tells the daemon of this thread. False if the event is lost.
    #[inline(always)]
    pub fn notify(self, urgency: Urgency, event: impl FnOnce(Handle) -> LifecycleEvent) -> bool {
        self.0.handle.get().is_some_and(|task| maps::notify(event(task), urgency))
    }

    #[inline(always)]
    pub fn stream(self, time_ns: u64, event: StreamEvent) {
        let Some(task) = self.0.handle.get() else { return };
        let ring = core::ptr::from_ref(&maps::STREAM).cast_mut().cast();
        // SAFETY: the pointer is to a ring buffer.
        let waiting = unsafe { bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA.into()) };
        let Some(mut entry) = maps::STREAM.reserve_untyped(0) else {
            return self.frames().count(Repair::StreamRecordLost);
        };
        entry.write(StreamRecord { task, time_ns, event });
        let due = waiting >= STREAM_BATCH_BYTES && waiting % STREAM_BATCH_BYTES < 64;
        entry.submit(maps::wakeup_flags(due));
    }

    #[inline(always)]
    fn count_fold(self, counted: Key, wanted: Key) {
        if counted.is_wait_for_cpu() {
            self.frames().count(Repair::CulpritFolded);
        } else if counted != wanted {
            self.frames().count(Repair::RoutineFolded);
        }
    }

    #[inline(never)]
    fn stream_span(self, span: &KernelSpan, stamp: Stamp) {
        let KernelSpan { key, end_ns, time_ns, exclusive_ns } = *span;
        self.stream(end_ns, StreamEvent::Span { key, time_ns, exclusive_ns, stamp });
    }
}

#[cfg(feature = "baseline")]
impl crate::repeat::Numbered for Thread {
    #[inline(always)]
    fn to_number(&mut self) -> u32 {
        self.number()
    }

    #[inline(always)]
    fn from_number(number: u32) -> Option<Self> {
        Self::numbered(number)
    }
}

impl Meter for Thread {
    #[inline(always)]
    fn now_ns(&self) -> u64 {
        kernel::now_ns()
    }

    #[inline(always)]
    fn record(&self, level: Level, span: KernelSpan) -> bool {
        match level {
            Level::OffCpu => {
                record_off_cpu(self.number(), span.key.0, span.end_ns, span.time_ns) != 0
            }
            _ => self.add_to_slot(level, span),
        }
    }
}

/// A global function, since the scheduler's programs record in many places.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn record_off_cpu(thread: u32, key: u32, end_ns: u64, time_ns: u64) -> u32 {
    let span = KernelSpan { key: Key(key), end_ns, time_ns, exclusive_ns: time_ns };
    Thread::numbered(thread).is_some_and(|thread| thread.add_to_slot(Level::OffCpu, span)).into()
}

/// A global function, since it has loops and every program may call it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn find_event_counter(slot: u32, level: u32, key: u32, time_ns: u64) -> u32 {
    let Some(slot) = maps::slot(SlotId::new(slot)) else { return u32::MAX };
    slot.find_or_fold(level as usize, Key(key), time_ns) as u32
}

impl Thread {
    #[inline(always)]
    fn add_to_slot(self, level: Level, span: KernelSpan) -> bool {
        let id = self.0.slot.get();
        let Some(slot) = maps::slot(id) else {
            self.frames().count(Repair::SpanLost);
            return false;
        };
        let id = id.map_or(0, SlotId::get);
        let search = || find_event_counter(id, level as u32, span.key.0, span.time_ns) as usize;
        let key = slot.add_with(level, span.key, span.time_ns, span.exclusive_ns, search);
        if key.is_none() {
            self.frames().count(Repair::SpanLost);
            return false;
        } else if key.id() == Key::OTHER {
            self.count_fold(key, span.key);
        }
        if level == Level::OffCpu {
            wait_state::ended(self.0, key, span.end_ns, span.time_ns);
        }
        stack::add(self.0, level, key, span.time_ns, span.exclusive_ns);
        if self.has(TaskOptions::STREAM) {
            // The stream must add up to the slot, key by key.
            self.stream_span(&KernelSpan { key, ..span }, self.stamp(slot));
        }
        true
    }
}
