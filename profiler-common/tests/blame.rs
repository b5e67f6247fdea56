//! Plays random schedules through the CPUs' logs, and compares each share with a model that adds
//! up every turn as it happens.

use std::cell::RefCell;
use std::collections::BTreeMap;

use ktau_common::accounting::{Departure, Frames, KernelSpan, Meter};
use ktau_common::blame::{CpuLog, TURNS, Waiter};
use ktau_common::id::Handle;
use ktau_common::key::{Key, Kind, culprit};
use ktau_common::slot::{Level, Slot};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const HANDLE: Handle = Handle::new(1).unwrap();

type Shares = BTreeMap<u32, u64>;

#[derive(Default)]
struct Spans(RefCell<Vec<KernelSpan>>);

impl Meter for Spans {
    fn now_ns(&self) -> u64 {
        unreachable!("the scheduler's hooks are given the time")
    }

    fn record(&self, _: Level, span: KernelSpan) -> bool {
        self.0.borrow_mut().push(span);
        true
    }
}

/// One thread, preempted at the time 100, in the middle of a turn.
struct Wait {
    logs: Box<[CpuLog; 2]>,
    cpu: usize,
    frames: Frames,
    waiter: Waiter,
    spans: Spans,
    now_ns: u64,
    expected: Shares,
}

impl Wait {
    /// `rival` waits already, and may have the thread's place in the list of waiters.
    fn begin(rival: u32) -> Self {
        let (frames, waiter, spans, expected) = Default::default();
        let logs = Box::new([CpuLog::new(), CpuLog::new()]);
        let wait = Self { logs, cpu: 0, frames, waiter, spans, now_ns: 100, expected };
        wait.logs[0].join(&Waiter::default(), Handle::new(rival).unwrap());
        wait.logs[0].end_turn(4, 30);
        wait.logs[0].end_turn(3, 60);
        wait.frames.switch_out(&wait.spans, wait.now_ns, Departure::Preempted);
        wait.logs[0].join(&wait.waiter, HANDLE);
        wait
    }

    fn turn(&mut self, culprit: u32, time_ns: u64) {
        self.now_ns += time_ns;
        *self.expected.entry(culprit).or_default() += time_ns;
        let log = &self.logs[self.cpu];
        if log.end_turn(culprit, self.now_ns) == Some(HANDLE) && log.is_lagging(&self.waiter) {
            self.settle();
        }
    }

    fn settle(&self) {
        self.frames.settle_wait(&self.spans, self.now_ns, |since_ns| {
            let log = &self.logs[self.cpu];
            let step =
                |step: u32| log.divide_step(&self.waiter, &self.frames, &self.spans, step.into());
            let repeat = |steps| (0..steps).for_each(step);
            log.divide(&self.waiter, &self.frames, &self.spans, [since_ns, self.now_ns], repeat);
            culprit::UNNAMED
        });
    }

    fn migrate(&mut self) {
        self.settle();
        self.logs[self.cpu].leave(HANDLE);
        self.cpu = 1 - self.cpu;
        self.logs[self.cpu].join(&self.waiter, HANDLE);
    }

    /// Also checks that the shares follow one another, and count as one call.
    fn end(&self) -> Shares {
        self.settle();
        let (mut shares, mut reached_ns) = (Shares::new(), 100);
        for (index, span) in self.spans.0.borrow().iter().enumerate() {
            reached_ns += span.time_ns;
            assert_eq!((span.end_ns, span.key.is_nested()), (reached_ns, index > 0));
            *shares.entry(span.key.id()).or_default() += span.time_ns;
        }
        assert_eq!(reached_ns, self.now_ns);
        shares
    }
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_share_is_exact_across_migrations_and_wraps(
        legs in vec(prop_oneof![vec((3..6_u32, 1..50_u64), 1..4), vec((1..30_u32, 1..50_u64), 1..3 * TURNS)], 1..4),
    ) {
        let mut wait = Wait::begin(2);
        for turns in legs {
            turns.into_iter().for_each(|(culprit, time_ns)| wait.turn(culprit, time_ns));
            wait.migrate();
        }
        prop_assert_eq!(wait.end(), wait.expected);
    }
}

#[test]
fn a_waiter_that_the_log_has_overtaken_blames_nobody_for_the_lost_turns() {
    let mut wait = Wait::begin(HANDLE.get() + TURNS as u32);
    for turn in 0..3 * TURNS as u32 {
        wait.turn(10 + turn / TURNS as u32 * 2 + turn % 2, 1);
    }
    let half = TURNS as u64 / 2;
    assert_eq!(wait.end(), [(14, half - 1), (15, half), (culprit::FOLDED, 4 * half + 1)].into());
}

#[test]
fn tiny_shares_leave_room_for_large_ones_and_folding_keeps_the_total() {
    let slot = Box::new(Slot::new());
    let blame = |culprit, ns| slot.add(Level::OffCpu, Key::new(Kind::Preempted, culprit), ns, ns);
    let tiny: Vec<u32> = (1000..2000).map(|culprit| blame(culprit, 1).id()).collect();
    let large: Vec<u32> = (2000..3000).map(|culprit| blame(culprit, 1_000_000).id()).collect();
    assert_eq!([tiny[0], tiny[999]], [1000, culprit::UNNAMED]);
    assert_eq!([large[100], large[999]], [2100, culprit::FOLDED]);
    let total_ns: u64 = slot.counters().iter().map(|counter| counter.read().time_ns).sum();
    assert_eq!(total_ns, 1_000_001_000);
}

#[test]
fn a_culprit_with_many_tiny_shares_is_named_in_a_slot_that_is_filling_up() {
    for share_ns in [2_000, 10_000, 30_000] {
        let slot = Box::new(Slot::new());
        let blame =
            |culprit, ns| slot.add(Level::OffCpu, Key::new(Kind::Preempted, culprit), ns, ns);
        for passing in 1000..2000 {
            blame(passing, 5_000);
        }
        let unnamed = (0..10_000).filter(|_| blame(5000, share_ns).id() != 5000).count() as u64;
        assert!(unnamed * share_ns <= 1_500_000, "{unnamed} shares of {share_ns} ns");
        assert!(slot.counters().len() < 150);
    }
}
