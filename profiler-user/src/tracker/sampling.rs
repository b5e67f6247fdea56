//! Stops the timers that sample user time while no thread with stacks has any.
//!
//! They interrupt every CPU. An MPI rank that records regions would pay for them all its life, for
//! the sake of a helper thread that sleeps.

use super::kernel::Kernel;
use super::sampling_demand::Activity;
use super::state::Tracker;
use super::thread::Followed;

impl<K: Kernel> Tracker<K> {
    pub(super) fn update_sampling(&mut self) {
        let with_stacks = self.sessions.iter().filter(|(_, it)| it.settings.stacks.is_some());
        for id in Vec::from_iter(with_stacks.map(|(&id, _)| id)) {
            let handles = || self.processes_of(id).flat_map(|(_, process)| &process.threads);
            let threads = || handles().filter_map(|handle| self.threads.get(handle));
            let records = |thread: &Followed| thread.arena.is_some() || thread.offer.is_some();
            let needs_samples = if threads().all(records) {
                false
            } else if !threads().any(records) {
                true
            } else {
                let activity = self.activity(threads().filter(|thread| !records(thread)));
                self.sessions.get_mut(&id).is_some_and(|it| it.sampling.is_due(activity))
            };
            self.with_stacks(|stacks| stacks.set_needs_samples(id, needs_samples));
        }
    }

    fn activity<'a>(&self, threads: impl Iterator<Item = &'a Followed>) -> Activity {
        let mut sum = Activity { time_ns: self.kernel.now_ns(), ..Activity::default() };
        for thread in threads {
            let task = self.kernel.task(thread.handle);
            sum.serials = sum.serials.wrapping_add(thread.serial);
            sum.runtime_ns = sum.runtime_ns.wrapping_add(task.runtime_ns.get());
            sum.is_on_cpu |= !task.frames.is_off_cpu();
        }
        sum
    }
}
