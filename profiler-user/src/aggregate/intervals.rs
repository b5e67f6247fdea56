//! For a history: makes each snapshot hold only what happened since the one before.

use std::collections::HashMap;

use ktau_common::id::Handle;
use ktau_core::model::losses::Losses;
use ktau_core::model::profile::{Place, Profile, Run, Thread};
use ktau_core::os::clock::kernel_ns;
use ktau_history::{Limits, Sum};

use super::names::Names;
use super::resets::Resets;

/// The wall clock is taken to have been set, or the machine to have slept, once it is this far off.
const CLOCK_STEP_NS: u64 = 1_000_000_000;

pub struct Intervals {
    /// Makes processes' serial numbers differ from those of an earlier ktaud.
    first_serial: u64,
    /// Each living thread as it was last read, and its resets until then.
    earlier: HashMap<Handle, (Thread, u64)>,
    ended: Sum,
    /// As of the last snapshot. The losses are those of no one thread.
    duration_ns: u64,
    steal_ns: u64,
    losses: Losses,
    wall_clock_lead_ns: u64,
}

impl Intervals {
    pub fn new(run: &Run) -> Self {
        Self {
            first_serial: run.started_unix_ns,
            earlier: HashMap::new(),
            ended: Sum::new(Limits::STORED),
            duration_ns: 0,
            steal_ns: 0,
            losses: Losses::default(),
            wall_clock_lead_ns: wall_clock_lead_ns(),
        }
    }

    /// What a thread has done since it was last read.
    pub fn part_of(
        &mut self,
        handle: Handle,
        place: Place,
        mut thread: Thread,
        resets: Resets,
        names: &Names,
    ) -> Thread {
        thread.place = Some((self.first_serial + place.0, place.1));
        let reading = (thread.clone(), resets.count());
        let Some((earlier, earlier_resets)) = self.earlier.insert(handle, reading) else {
            return thread;
        };
        // An engine that began after the earlier reading had nothing of it to clear.
        let mut kept =
            resets.kept_after(earlier_resets).filter(|kept| kept.wall_ns() < earlier.wall_ns());
        kept.iter_mut().for_each(|kept| names.remove_unwanted(kept));
        thread.since(&earlier, kept.as_ref(), names.table())
    }

    pub fn end_thread(&mut self, handle: Handle, last_part: Thread, slowest: usize) {
        self.earlier.remove(&handle);
        self.ended.add_ended(last_part, slowest);
    }

    pub fn take_ended(&mut self) -> Vec<(Place, Thread)> {
        std::mem::replace(&mut self.ended, Sum::new(Limits::STORED)).into_threads()
    }

    /// Keeps times of day right over a long run.
    pub fn follow_wall_clock(&mut self, run: &mut Run) {
        let step_ns = wall_clock_lead_ns().wrapping_sub(self.wall_clock_lead_ns).cast_signed();
        if step_ns.unsigned_abs() > CLOCK_STEP_NS {
            self.wall_clock_lead_ns = self.wall_clock_lead_ns.wrapping_add_signed(step_ns);
            run.started_unix_ns = run.started_unix_ns.saturating_add_signed(step_ns);
        }
    }

    /// For a profile whose threads are parts already, and which has all else of the whole run.
    pub fn cut(&mut self, Profile { run, losses, threads, .. }: &mut Profile) {
        let began_ns = std::mem::replace(&mut self.duration_ns, run.duration_ns);
        run.started_unix_ns += began_ns;
        run.duration_ns = run.duration_ns.saturating_sub(began_ns);
        run.steal_ns = (run.steal_ns)
            .map(|now_ns| now_ns.saturating_sub(std::mem::replace(&mut self.steal_ns, now_ns)));
        let of_run = threads.iter().fold(losses.clone(), |rest, it| rest.without(&it.losses));
        *losses = losses.without(&std::mem::replace(&mut self.losses, of_run));
    }
}

fn wall_clock_lead_ns() -> u64 {
    kernel_ns(libc::CLOCK_REALTIME).wrapping_sub(kernel_ns(libc::CLOCK_MONOTONIC))
}
