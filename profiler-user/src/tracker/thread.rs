//! Reads a followed thread's counters.

use std::cell::RefCell;
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use ktau_common::accounting::{Frames, KernelSpan, Meter, Repair};
use ktau_common::id::{Handle, SlotId};
use ktau_common::slot::{Level, Reading};
use ktau_common::task::{TaskState, TaskTraits};
use ktau_core::model::profile::{Role, Thread};
use ktau_core::{Key, text};

use super::host::Host;
use super::kernel::Kernel;
use super::slots::Lease;
use crate::model::Segment;

/// A thread that is always in the middle of an update is read as it is.
const READ_ATTEMPTS: usize = 8;

pub struct Followed {
    pub handle: Handle,
    pub pid: u32,
    pub serial: u64,
    /// None if it had none when it started. It may have been given one since.
    pub slot: Option<Lease>,
    /// When its segment in that slot began, if not with the thread.
    pub since: Option<Moment>,
    /// Its client's memory, which goes with a shared slot.
    pub arena: Option<Arc<File>>,
    pub offer: Option<Offer>,
    pub affinity: String,
}

/// What a registering thread was sent or may claim, until it moves there.
pub struct Offer {
    pub slot: Lease,
    pub arena: Arc<File>,
}

/// A point in a thread's life.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time_ns: u64,
    /// How long the thread had spent registering by then.
    pub own_ns: u64,
}

/// A segment that has not been closed by a change of slot.
pub struct CurrentSegment<T> {
    pub segment: Segment,
    /// Those of its events that the thread was in the middle of.
    pub open: Vec<(Key, Reading)>,
    /// What was read at the same moment.
    pub beside: T,
}

/// Collects the kernel spans that are still open at `now_ns`.
struct Closer {
    now_ns: u64,
    events: RefCell<Vec<(Key, Reading)>>,
}

impl Meter for Closer {
    fn now_ns(&self) -> u64 {
        self.now_ns
    }

    fn record(&self, _: Level, KernelSpan { key, time_ns, exclusive_ns, .. }: KernelSpan) -> bool {
        self.events.borrow_mut().push((key, Reading { calls: 1, time_ns, exclusive_ns }));
        true
    }
}

impl Followed {
    pub fn leased_slot(&self) -> Option<SlotId> {
        self.slot.as_ref().map(Lease::id)
    }

    /// When the current segment began.
    pub fn since(&self, kernel: &impl Kernel) -> Moment {
        let time_ns = kernel.task(self.handle).started_ns.get();
        self.since.unwrap_or(Moment { time_ns, own_ns: 0 })
    }

    /// The segment in `slot`, which the thread left at `end`.
    pub fn past_segment(&self, kernel: &impl Kernel, slot: Option<SlotId>, end: Moment) -> Segment {
        let since = self.since(kernel);
        let own_ns = end.own_ns.saturating_sub(since.own_ns);
        let counters = slot.and_then(|slot| kernel.slot(slot)).map_or(&[][..], |it| it.counters());
        Segment {
            since_ns: since.time_ns,
            wall_ns: end.time_ns.saturating_sub(since.time_ns).saturating_sub(own_ns),
            own_ns,
            events: counters.iter().map(|counter| (counter.key(), counter.read())).collect(),
            arena: self.arena.clone(),
            read_at: None,
        }
    }

    /// The current segment up to now or the thread's end, with whatever it is in the middle of.
    pub fn segment<T>(&self, kernel: &impl Kernel, read: impl Fn() -> T) -> CurrentSegment<T> {
        let task = kernel.task(self.handle);
        let mut attempts = 0;
        loop {
            let progress = || (task.frames.recorded_ns(), task.state.get(), task.own_ns.get());
            let before = progress();
            let frames: Frames = task.frames.clone();
            let ended_ns = Some(task.ended_ns.get()).filter(|&ns| ns != 0);
            let read_at = ended_ns.is_none().then(Instant::now);
            let now_ns = ended_ns.unwrap_or_else(|| kernel.now_ns());
            let mut own_ns = task.own_ns.get();
            if task.state.get() == TaskState::Registering {
                own_ns += now_ns.saturating_sub(task.registering_since_ns.get());
            }
            let slot = self.leased_slot().or(task.slot.get());
            let beside = read();
            let mut segment = self.past_segment(kernel, slot, Moment { time_ns: now_ns, own_ns });
            attempts += 1;
            if progress() == before || attempts == READ_ATTEMPTS {
                let closer = Closer { now_ns, events: RefCell::default() };
                frames.finish(&closer);
                let open = closer.events.into_inner();
                segment.events.extend(&open);
                segment.read_at = read_at;
                return CurrentSegment { segment, open, beside };
            }
        }
    }

    /// All but its costs and its rank.
    pub fn describe(&self, kernel: &impl Kernel, host: &dyn Host) -> Thread {
        let task = kernel.task(self.handle);
        let (ids, traits, lives) = (task.ids.get(), task.traits.get(), task.ended_ns.get() == 0);
        let current_name = lives.then(|| host.thread_name(ids)).flatten();
        let repairs =
            Repair::ALL.into_iter().map(|repair| (repair.into(), task.frames.repairs(repair)));
        let inner_ids = (ids.inner_pid, ids.inner_tid);
        let host_ids = [("Host PID", ids.host_pid), ("Host TID", ids.host_tid)]
            .into_iter()
            .filter(|_| kernel.control().namespace_level.get() > 0);
        // The kernel side notes it at each switch out.
        let is_running = lives && !task.frames.is_off_cpu();
        let runtime_ns =
            if is_running { host.runtime_ns(ids) } else { Some(task.runtime_ns.get()) };
        // `maxrss` covers the program before an exec too, which is mostly a copy of the launcher.
        // Unless it has risen since, it says nothing of this one.
        let peak_rss_bytes = match task.maxrss_at_end.get() {
            _ if lives && ids.tid == ids.pid => host.peak_rss_bytes(ids),
            pages if pages > task.maxrss_at_start.get() => Some(pages * procfs::page_size()),
            _ => None,
        };
        Thread {
            peak_rss_bytes,
            cpu_ns: runtime_ns
                .filter(|_| !traits.contains(TaskTraits::INHERITED))
                .map(|ns| ns.saturating_sub(task.runtime_at_start_ns.get())),
            pid: ids.pid,
            tid: ids.tid,
            inner_ids: (inner_ids != (ids.pid, ids.tid)).then_some(inner_ids),
            metadata: host_ids.map(|(key, id)| (key.to_owned(), id.to_string())).collect(),
            parent_pid: task.parent_pid.get(),
            name: current_name.unwrap_or_else(|| task_name(task.name.get())),
            affinity: self.affinity.clone(),
            cgroup: host.cgroup_path(task.cgroup_id.get()),
            role: if traits.contains(TaskTraits::KERNEL_WORKER) {
                Role::KernelWorker
            } else {
                Role::Program
            },
            partial: traits.contains(TaskTraits::PARTIAL) || lives && task.frames.in_kernel(),
            losses: repairs.filter(|&(_, count)| count > 0).collect(),
            ..Thread::default()
        }
    }

    pub fn refresh_affinity(&mut self, kernel: &impl Kernel, host: &dyn Host) {
        let task = kernel.task(self.handle);
        if task.ended_ns.get() == 0
            && let Some(affinity) = host.affinity(task.ids.get())
        {
            self.affinity = affinity;
        }
    }
}

pub fn task_name(words: [u64; 2]) -> String {
    let bytes = words.map(u64::to_ne_bytes);
    text::from_bytes(bytes.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default())
}
