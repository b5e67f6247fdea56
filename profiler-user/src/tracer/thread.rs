//! Reads a followed thread's counters.

use std::cell::RefCell;
use std::fs::File;
use std::sync::Arc;

use ktau_common::accounting::{Frames, Meter, Repair, Stay};
use ktau_common::slot::{Level, Reading};
use ktau_common::task::{Handle, SlotId, silence, task_trait};
use ktau_core::profile::{Role, Thread};
use ktau_core::roster::Place;
use ktau_core::{Key, text};

use crate::kernel::Kernel;
use crate::ledger::Stretch;

/// A thread that is always in the middle of an update is read as it is.
const READ_ATTEMPTS: usize = 8;

pub struct Followed {
    pub handle: Handle,
    pub pid: u32,
    pub serial: u64,
    /// 0 if it had none when it started. It may have been given one since.
    pub slot: SlotId,
    /// When its stretch in that slot began, if not with the thread, and its `own_ns` then.
    pub since: Option<(u64, u64)>,
    /// Its client's memory, which goes with a shared slot.
    pub arena: Option<Arc<File>>,
    /// What it was sent, until it moves there.
    pub offer: Option<(SlotId, Arc<File>)>,
    pub affinity: String,
}

/// Collects the stays that are still open at `now_ns`.
struct Closer {
    now_ns: u64,
    events: RefCell<Vec<(Key, Reading)>>,
}

impl Meter for Closer {
    fn now_ns(&self) -> u64 {
        self.now_ns
    }

    fn record(&self, _: Level, Stay { key, time_ns, exclusive_ns, .. }: Stay) -> bool {
        self.events.borrow_mut().push((key, Reading { calls: 1, time_ns, exclusive_ns }));
        true
    }
}

impl Followed {
    pub fn current_slot(&self, kernel: &Kernel) -> SlotId {
        if self.slot == 0 { kernel.task(self.handle).slot.get() } else { self.slot }
    }

    /// The main thread comes first even if it was adopted later.
    pub(super) fn place(&self, process: &super::Process, described: &Thread) -> Place {
        (process.serial, if described.tid == described.pid { 0 } else { self.serial })
    }

    /// When the current stretch began, and the thread's `own_ns` then.
    pub fn since(&self, kernel: &Kernel) -> (u64, u64) {
        self.since.unwrap_or((kernel.task(self.handle).started_ns.get(), 0))
    }

    /// The stretch in `slot`, which the thread left at `end_ns` with `own_ns` on its account.
    pub fn past_stretch(&self, kernel: &Kernel, slot: SlotId, end_ns: u64, own_ns: u64) -> Stretch {
        let (since_ns, own_before_ns) = self.since(kernel);
        let own_ns = own_ns.saturating_sub(own_before_ns);
        let cells = kernel.slots.get(slot).map_or(&[][..], |slot| slot.cells());
        Stretch {
            since_ns,
            wall_ns: end_ns.saturating_sub(since_ns).saturating_sub(own_ns),
            own_ns,
            events: cells.iter().map(|cell| (cell.key(), cell.read())).collect(),
            arena: self.arena.clone(),
        }
    }

    /// The current stretch up to now or the thread's end, with whatever it is in the middle of.
    pub fn stretch(&self, kernel: &Kernel) -> Stretch {
        let task = kernel.task(self.handle);
        let mut attempts = 0;
        loop {
            let frames: Frames = task.frames.clone();
            let now_ns =
                Some(task.ended_ns.get()).filter(|&ns| ns != 0).unwrap_or_else(|| kernel.now_ns());
            let mut own_ns = task.own_ns.get();
            if task.silence.get() == silence::OWN_WORK {
                own_ns += now_ns.saturating_sub(task.silent_since_ns.get());
            }
            let mut stretch = self.past_stretch(kernel, self.current_slot(kernel), now_ns, own_ns);
            attempts += 1;
            if task.frames.recorded_ns() == frames.recorded_ns() || attempts == READ_ATTEMPTS {
                let closer = Closer { now_ns, events: RefCell::new(stretch.events) };
                frames.finish(&closer);
                stretch.events = closer.events.into_inner();
                return stretch;
            }
        }
    }

    /// All but its costs and its rank.
    pub fn describe(&self, kernel: &Kernel) -> Thread {
        let task = kernel.task(self.handle);
        let (ids, traits, lives) = (task.ids.get(), task.traits.get(), task.ended_ns.get() == 0);
        let current_name =
            lives.then(|| std::fs::read(format!("/proc/{}/task/{}/comm", ids.pid, ids.tid)).ok());
        let name = match current_name.flatten() {
            Some(name) => text::from_bytes(name.strip_suffix(b"\n").unwrap_or(&name)),
            None => task_name(task.name.get()),
        };
        let repairs = Repair::ALL
            .into_iter()
            .map(|(repair, name)| (name.to_owned(), task.frames.repairs(repair)));
        let inner_ids = (ids.inner_pid, ids.inner_tid);
        let host_ids = [("Host PID", ids.host_pid), ("Host TID", ids.host_tid)]
            .into_iter()
            .filter(|_| kernel.control().namespace_level.get() > 0);
        Thread {
            pid: ids.pid,
            tid: ids.tid,
            inner_ids: (inner_ids != (ids.pid, ids.tid)).then_some(inner_ids),
            metadata: host_ids.map(|(key, id)| (key.to_owned(), id.to_string())).collect(),
            parent_pid: task.parent_pid.get(),
            name,
            affinity: self.affinity.clone(),
            role: if traits & task_trait::KERNEL_WORKER != 0 {
                Role::KernelWorker
            } else {
                Role::Program
            },
            partial: traits & task_trait::PARTIAL != 0 || lives && task.frames.in_kernel(),
            losses: repairs.filter(|&(_, count)| count > 0).collect(),
            ..Thread::default()
        }
    }

    pub fn refresh_affinity(&mut self, kernel: &Kernel) {
        let task = kernel.task(self.handle);
        let tid = rustix::process::Pid::from_raw(task.ids.get().tid as i32)
            .filter(|_| task.ended_ns.get() == 0);
        if let Some(Ok(set)) = tid.map(|tid| rustix::thread::sched_getaffinity(Some(tid))) {
            let cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu));
            self.affinity = ranges(&cpus.take(set.count() as usize).collect::<Vec<_>>());
        }
    }
}

pub fn task_name(words: [u64; 2]) -> String {
    let bytes = words.map(u64::to_ne_bytes);
    text::from_bytes(bytes.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default())
}

/// `0-3,8`
fn ranges(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_are_listed_as_the_kernel_lists_them() {
        assert_eq!(super::ranges(&[0, 1, 2, 3, 8, 10, 11]), "0-3,8,10-11");
    }
}
