//! A thread's time off the CPU.
//!
//! ```text
//!            switch out        wake-up                          switch in
//! sleeping   |---- Blocked ----|-- RunQueue: a --|-- RunQueue: b --|
//! preempted  |------- Preempted: a -------|----- Preempted: b -----|
//! ```
//!
//! One frame covers all of it. A wait for the CPU is recorded in shares, one for each culprit, and
//! each moves the frame's start forward. After the first the frame's key is
//! [nested](Key::nested_if), so that the wait counts as one call.
//!
//! The scheduler's locks order these calls, whichever CPU makes them.

use super::frames::{Frames, KernelSpan, Meter};
use super::repair::Repair;
use crate::key::{Key, Kind, culprit};
use crate::slot::Level;

/// How a thread leaves its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Preempted,
    /// `syscall` is the one that it sleeps in, for a run that does not see system calls begin.
    Sleeps {
        syscall: Key,
    },
}

impl Frames {
    #[inline(always)]
    pub fn is_off_cpu(&self) -> bool {
        self.off_cpu.is_open()
    }

    /// The key and the start of the sleep that has yet to be recorded, if there is one.
    #[inline(always)]
    pub fn sleep(&self) -> Option<(Key, u64)> {
        let key = self.off_cpu.key.get();
        key.is(Kind::Blocked).then(|| (key, self.off_cpu.start_ns.get()))
    }

    #[inline(always)]
    pub fn switch_out(&self, meter: &impl Meter, now_ns: u64, departure: Departure) {
        self.discard(&self.inner_irq, Repair::UnpairedIrq);
        self.discard(&self.irq, Repair::UnpairedIrq);
        if self.off_cpu.is_open() {
            self.heal_switch(meter);
        }
        let key = match departure {
            Departure::Preempted => Key::new(Kind::Preempted, 0),
            Departure::Sleeps { syscall } => {
                let frame = if self.fault.is_open() { &self.fault } else { &self.syscall };
                let inside = if frame.is_open() { frame.key.get() } else { syscall };
                Key::new(Kind::Blocked, inside.routine())
            }
        };
        self.leave_cpu(key, now_ns);
    }

    /// True if the thread was asleep, and so begins to wait for a CPU. Running threads are woken
    /// too, and then this may run beside the thread itself, so it stores nothing but a time.
    #[inline(always)]
    pub fn wake(&self, now_ns: u64) -> bool {
        let was_asleep = self.is_asleep();
        self.woken_ns.set(now_ns);
        was_asleep
    }

    /// The thread gets a CPU at `now_ns`, so it has been woken, whether or not that was seen. If it
    /// was not, `queued_ns` is asked how long the thread has waited for that CPU.
    #[inline(always)]
    pub fn ensure_woken(&self, now_ns: u64, queued_ns: impl FnOnce() -> Option<u64>) {
        if self.is_asleep() {
            let queued_ns = queued_ns().unwrap_or_else(|| {
                self.count_unless_guessed(Repair::WakeupMissed);
                0
            });
            self.wake(now_ns.saturating_sub(queued_ns).max(1));
        }
    }

    /// The thread gets a CPU at `now_ns`. If this is true, [`Frames::ensure_woken`] and
    /// [`Frames::settle_wait`] come next, and in any case [`Frames::end_wait`].
    #[inline(always)]
    pub fn check_switch_in(&self, now_ns: u64) -> bool {
        // Nothing happens to a thread off the CPU, unless a switch in and a switch out were missed.
        let is_paired = self.off_cpu.is_open() && self.recorded_since_switch_out_ns() == 0;
        if !is_paired {
            self.count_unpaired_switch(self.off_cpu.start_ns.get(), now_ns);
        }
        is_paired
    }

    /// For a thread that finds, on its way out of the scheduler, that its switch in was not seen.
    /// Returns when that was: nothing but interrupts can have come between.
    #[inline(always)]
    pub fn unseen_switch_in_ns(&self, meter: &impl Meter) -> u64 {
        meter.now_ns().saturating_sub(self.recorded_since_switch_out_ns())
    }

    #[inline(always)]
    pub fn end_wait(&self) {
        self.off_cpu.take();
    }

    /// Records the time off the CPU up to `now_ns`. If the thread was asleep, it is so no longer.
    ///
    /// `divide` is told when the wait for a CPU began. It may [`blame`](Self::blame) parts of it,
    /// and returns the culprit of the rest.
    #[inline(always)]
    pub fn settle_wait(&self, meter: &impl Meter, now_ns: u64, divide: impl FnOnce(u64) -> u32) {
        let frame = &self.off_cpu;
        // The clock can step back a little from one CPU to another.
        let since_ns = frame.start_ns.get().min(now_ns);
        frame.start_ns.set(since_ns);
        if frame.key.get().is(Kind::Blocked) {
            let woken_ns = self.woken_ns.get();
            let end_ns = if woken_ns == 0 { now_ns } else { woken_ns.max(since_ns).min(now_ns) };
            self.record_off_cpu(meter, frame.key.get(), end_ns - since_ns);
            frame.key.set(Key::new(Kind::RunQueue, 0).nested_if(woken_ns == 0));
        }
        let culprit = divide(frame.start_ns.get());
        let rest_ns = now_ns.saturating_sub(frame.start_ns.get());
        if rest_ns != 0 || !frame.key.get().is_nested() {
            self.blame(meter, culprit, rest_ns);
        }
    }

    /// Records the next `time_ns` of the open wait.
    #[inline(always)]
    pub fn blame(&self, meter: &impl Meter, culprit: u32, time_ns: u64) {
        let key = self.off_cpu.key.get();
        self.off_cpu.key.set(key.nested_if(true));
        self.record_off_cpu(meter, key.with_id(culprit), time_ns);
    }

    /// Ends every open frame: the thread has died, or this is a copy for a snapshot.
    pub fn finish(&self, meter: &impl Meter) {
        if self.off_cpu.is_open() && self.recorded_since_switch_out_ns() == 0 {
            self.settle_wait(meter, meter.now_ns(), |_| culprit::UNNAMED);
        }
        self.end_wait();
        // A handler is too short to matter, and may be stale. So may a fault on a bad address.
        if self.syscall.is_open() {
            self.close(meter, Level::Task, &self.syscall);
        }
    }

    /// The thread is back on a CPU, and nobody saw when. The switch out still counts, and so does a
    /// sleep in the current system call up to its wake-up. The rest stays with what lies around it.
    #[inline(never)]
    pub(super) fn heal_switch(&self, meter: &impl Meter) {
        let key = self.off_cpu.take();
        let mut span =
            KernelSpan { key, end_ns: self.off_cpu.start_ns.get(), ..Default::default() };
        let slept_here = Key::new(Kind::Blocked, self.syscall.key.get().routine());
        if key == slept_here && self.syscall.is_open() && self.woken_ns.get() > span.end_ns {
            let asleep_ns = self.woken_ns.get() - span.end_ns;
            let time_ns = asleep_ns.saturating_sub(self.recorded_since_switch_out_ns());
            span =
                KernelSpan { key, end_ns: span.end_ns + time_ns, time_ns, exclusive_ns: time_ns };
        }
        if self.guessed.get() == 0 && !key.is_nested() {
            self.record(meter, Level::OffCpu, span);
        }
        self.count_unpaired_switch(span.end_ns, meter.now_ns());
    }

    /// Between these times, nobody knows whether the thread had a CPU.
    #[inline(always)]
    fn count_unpaired_switch(&self, from_ns: u64, to_ns: u64) {
        self.off_cpu.start_ns.set(to_ns);
        if self.guessed.get() != 0 {
            return self.stop_guessing();
        }
        self.count(Repair::UnpairedSwitch);
        self.repairs[Repair::UnpairedSwitchNs as usize].add(to_ns.saturating_sub(from_ns));
    }

    #[inline(always)]
    fn is_asleep(&self) -> bool {
        self.off_cpu.key.get().is(Kind::Blocked) && self.woken_ns.get() == 0
    }

    #[inline(always)]
    fn recorded_since_switch_out_ns(&self) -> u64 {
        self.recorded_on_cpu_ns().wrapping_sub(self.off_cpu.recorded_before_ns.get())
    }

    #[inline(always)]
    fn record_off_cpu(&self, meter: &impl Meter, key: Key, time_ns: u64) {
        let end_ns = self.off_cpu.start_ns.get().wrapping_add(time_ns);
        self.off_cpu.start_ns.set(end_ns);
        let span = KernelSpan { key, end_ns, time_ns, exclusive_ns: time_ns };
        self.record(meter, Level::OffCpu, span);
    }
}
