//! Divides a wait for a CPU among the tasks that held that CPU meanwhile.
//!
//! While a followed thread waits for a CPU, that CPU logs each turn: who held it, and until when.
//! At other times a switch logs nothing. A wait is the part of the log since it began:
//!
//! ```text
//! turns   -- hog --|-- blip --|---- hog ----|
//! wait         |----------------------------|   hog 4 + 13, blip 10
//! ```
//!
//! A wait is also settled when the thread moves to another CPU, and before the log wraps around.
//! Whoever ends a turn holds that CPU's run-queue lock. [`CpuLog::join`] needs no lock.

use crate::accounting::{Frames, Meter};
use crate::id::Handle;
use crate::key::culprit;
use crate::shared::{Shared, checked};

pub const TURNS: usize = 1024;
/// One of these places is looked at with each new turn. So a listed waiter that has been found to
/// lag by less than half of the log is looked at again before the log wraps.
const LISTED_WAITERS: usize = TURNS / 4;
/// A wait's turns are added up for this many culprits at a time.
const OPEN_SHARES: usize = 8;

#[repr(C)]
struct Turn {
    culprit: Shared<u32>,
    /// It began when the turn before it ended.
    end_ns: Shared<u64>,
}

/// All zeros is an empty log.
#[repr(C)]
pub struct CpuLog {
    /// How many followed threads wait for this CPU.
    waiting: Shared<u64>,
    /// The number of the latest turn, which grows longer if its holder has the next one too.
    latest: Shared<u64>,
    /// Those of the waiting threads that found their place free.
    listed: [Shared<Option<Handle>>; LISTED_WAITERS],
    turns: [Turn; TURNS],
}

#[derive(Clone, Default)]
#[repr(C)]
struct Share {
    culprit: Shared<u32>,
    time_ns: Shared<u64>,
}

/// A thread's place in a [`CpuLog`].
#[derive(Clone, Default)]
#[repr(C)]
pub struct Waiter {
    /// The number of the first turn that may lie in its wait.
    next_turn: Shared<u64>,
    /// The time up to which the turns are in `shares`, or recorded.
    reached_ns: Shared<u64>,
    shares: [Share; OPEN_SHARES],
    dividing: Shared<Division>,
}

/// The turns that a wait is being divided among. A loop's state must lie in a map.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Division {
    first: u64,
    turns: u64,
    now_ns: u64,
}

impl CpuLog {
    #[expect(clippy::new_without_default, reason = "a `Default` could not be const")]
    pub const fn new() -> Self {
        // SAFETY: every field is an integer or an optional id.
        unsafe { core::mem::zeroed() }
    }

    #[inline(always)]
    pub fn has_waiters(&self) -> bool {
        self.waiting.get() != 0
    }

    #[inline(always)]
    pub fn join(&self, waiter: &Waiter, handle: Handle) {
        waiter.next_turn.set(self.latest.get());
        self.waiting.fetch_add(1);
        let place = self.place(handle.get().into());
        if place.get().is_none() {
            place.set(Some(handle));
        }
    }

    #[inline(always)]
    pub fn leave(&self, handle: Handle) {
        self.waiting.fetch_add(u64::MAX);
        self.unlist(handle);
    }

    #[inline(always)]
    pub fn unlist(&self, handle: Handle) {
        let place = self.place(handle.get().into());
        if place.get() == Some(handle) {
            place.set(None);
        }
    }

    /// Logs that `culprit` has held the CPU until `now_ns`.
    ///
    /// Returns a waiter whose wait the caller must settle now if it [lags](Self::is_lagging).
    #[inline(always)]
    pub fn end_turn(&self, culprit: u32, now_ns: u64) -> Option<Handle> {
        let latest = self.latest.get();
        if self.turn(latest).culprit.get() == culprit {
            self.turn(latest).end_ns.set(now_ns);
            return None;
        }
        let turn = self.turn(latest + 1);
        turn.culprit.set(culprit);
        turn.end_ns.set(now_ns);
        self.latest.set(latest + 1);
        self.place(latest).get()
    }

    #[inline(always)]
    pub fn is_lagging(&self, waiter: &Waiter) -> bool {
        self.latest.get().wrapping_sub(waiter.next_turn.get()) >= TURNS as u64 / 2
    }

    /// Blames the logged turns between `since_ns` and `now_ns` for the open wait of `frames`.
    /// `repeat` is to call [`CpuLog::divide_step`] with each number below the one that it gets.
    #[inline(always)]
    pub fn divide(
        &self,
        waiter: &Waiter,
        frames: &Frames,
        meter: &impl Meter,
        [since_ns, now_ns]: [u64; 2],
        repeat: impl FnOnce(u32),
    ) {
        let latest = self.latest.get();
        let mut first = waiter.next_turn.get();
        waiter.next_turn.set(latest);
        waiter.reached_ns.set(since_ns);
        let is_one_turn = self.turn(latest.wrapping_sub(1)).end_ns.get() <= since_ns;
        if is_one_turn || latest.wrapping_sub(first) >= TURNS as u64 {
            // Of a log that has wrapped, the oldest turn has lost its beginning.
            let number = if is_one_turn { latest } else { latest.wrapping_sub(TURNS as u64 - 1) };
            let turn = self.turn(number);
            let culprit = if is_one_turn { turn.culprit.get() } else { culprit::FOLDED };
            blame_unless_empty(frames, meter, culprit, waiter.reach(turn, now_ns));
            if is_one_turn {
                return;
            }
            first = number.wrapping_add(1);
        }
        let turns = latest.wrapping_sub(first).wrapping_add(1);
        waiter.dividing.set(Division { first, turns, now_ns });
        repeat(turns as u32 + OPEN_SHARES as u32);
    }

    /// Each step takes a turn. The last few steps empty the shares instead.
    #[inline(always)]
    pub fn divide_step(&self, waiter: &Waiter, frames: &Frames, meter: &impl Meter, step: u64) {
        let Division { first, turns, now_ns } = waiter.dividing.get();
        let turn = self.turn(first.wrapping_add(step));
        let (culprit, time_ns) = match step < turns {
            true => (turn.culprit.get(), waiter.reach(turn, now_ns)),
            false => (step as u32, 0),
        };
        let Some(share) = checked(&waiter.shares, culprit as usize % OPEN_SHARES) else { return };
        if share.culprit.get() != culprit || step >= turns {
            blame_unless_empty(frames, meter, share.culprit.get(), share.time_ns.get());
            share.culprit.set(culprit);
            share.time_ns.set(0);
        }
        share.time_ns.add(time_ns);
    }

    #[inline(always)]
    fn turn(&self, number: u64) -> &Turn {
        &self.turns[number as usize % TURNS]
    }

    #[inline(always)]
    fn place(&self, number: u64) -> &Shared<Option<Handle>> {
        &self.listed[number as usize % LISTED_WAITERS]
    }
}

#[inline(always)]
fn blame_unless_empty(frames: &Frames, meter: &impl Meter, culprit: u32, time_ns: u64) {
    if time_ns != 0 {
        frames.blame(meter, culprit, time_ns);
    }
}

impl Waiter {
    /// Goes on to the end of `turn`, and returns how far that was.
    #[inline(always)]
    fn reach(&self, turn: &Turn, now_ns: u64) -> u64 {
        let time_ns = turn.end_ns.get().min(now_ns).saturating_sub(self.reached_ns.get());
        self.reached_ns.add(time_ns);
        time_ns
    }
}
