//! Drives the kernel accounting with random nestings, interruptions and lost events, and compares
//! its slot with a model that simply knows the whole nesting.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};

use ktau_common::accounting::{Departure, Frames, KernelSpan, Meter, Repair};
use ktau_common::group::{Group, GroupSet, KeyFilter};
use ktau_common::key::{Class, Key, Kind};
use ktau_common::slot::{EVENT_COUNTERS, Level, Slot};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Debug)]
enum Work {
    Run(u64),
    Syscall(u32, Class, Vec<Work>),
    Fault(Kind, Vec<Work>),
    Irq(u32, u64),
    /// Packets, each with its class and what happens while it is received.
    Softirq(u32, Vec<(Class, Vec<Work>)>),
    Sleep {
        blocked_ns: u64,
        queued_ns: u64,
    },
    Preempt(u64),
}

fn irq() -> impl Strategy<Value = Work> {
    (0..4_u32, 1..50_u64).prop_map(|(line, ns)| Work::Irq(line, ns))
}

fn interruption() -> impl Strategy<Value = Work> {
    let class = prop::sample::select(vec![Class::Plain, Class::Tcp, Class::Icmp]);
    let packet = (class, vec(prop_oneof![(1..50_u64).prop_map(Work::Run), irq()], 0..3));
    prop_oneof![
        (1..100_u64).prop_map(Work::Run),
        irq(),
        (0..3_u32, vec(packet, 0..3)).prop_map(|(number, packets)| Work::Softirq(number, packets)),
        (1..500_u64, 0..50_u64)
            .prop_map(|(blocked_ns, queued_ns)| Work::Sleep { blocked_ns, queued_ns }),
        (1..500_u64).prop_map(Work::Preempt),
    ]
}

fn life() -> impl Strategy<Value = Vec<Work>> {
    let inner = || {
        let kind = prop::sample::select(vec![Kind::MinorFault, Kind::MajorFault]);
        let fault =
            (kind, vec(interruption(), 0..3)).prop_map(|(kind, body)| Work::Fault(kind, body));
        prop_oneof![3 => interruption(), 1 => fault]
    };
    let class = prop::sample::select(vec![Class::Plain, Class::Socket, Class::Tcp]);
    let syscall = (0..6_u32, class, vec(inner(), 0..4))
        .prop_map(|(number, class, body)| Work::Syscall(number, class, body));
    vec(prop_oneof![inner(), syscall], 0..25)
}

/// Calls, time and exclusive time by kind and class.
type Sums = BTreeMap<(Kind, Class), [u64; 3]>;

#[derive(Default)]
struct Machine {
    frames: Frames,
    slot: Option<Box<Slot>>,
    now_ns: Cell<u64>,
    /// For each hook in turn, whether it is lost.
    losses: RefCell<VecDeque<bool>>,
    lost: Cell<u64>,
    /// Whether the scheduler tells how long a thread has waited for its CPU.
    has_run_delay: bool,
    /// For each reading of the clock in turn, an interrupt that lands just before or after it.
    intrusions: RefCell<VecDeque<Option<(bool, u64)>>>,
    in_irq: Cell<bool>,
    /// The model: the time at which the clock was last read, and the exclusive time up to then.
    last_reading: Cell<(u64, u64)>,
    exclusive_ns: Cell<u64>,
    expected: RefCell<Sums>,
}

impl Meter for Machine {
    fn now_ns(&self) -> u64 {
        let intrusion = if self.in_irq.get() {
            None
        } else {
            self.intrusions.borrow_mut().pop_front().flatten()
        };
        if let Some((true, ns)) = intrusion {
            self.play(&[Work::Irq(9, ns)]);
        }
        let reading = (self.now_ns.get(), self.exclusive_ns.get());
        if let Some((false, ns)) = intrusion {
            self.play(&[Work::Irq(9, ns)]);
        }
        self.last_reading.set(reading);
        reading.0
    }

    fn record(&self, level: Level, span: KernelSpan) -> bool {
        assert!(span.exclusive_ns <= span.time_ns, "{span:?}");
        let added =
            self.slot.as_ref().unwrap().add(level, span.key, span.time_ns, span.exclusive_ns);
        assert_eq!(added, span.key);
        true
    }
}

impl Machine {
    fn new() -> Self {
        Self { slot: Some(Box::new(Slot::new())), now_ns: Cell::new(1), ..Self::default() }
    }

    fn hook(&self, hook: impl FnOnce(&Frames)) {
        if self.losses.borrow_mut().pop_front() == Some(true) {
            self.lost.set(self.lost.get() + 1);
        } else {
            hook(&self.frames);
        }
    }

    fn expect(&self, kind: Kind, class: Class, time_ns: u64, exclusive_ns: u64) {
        let mut expected = self.expected.borrow_mut();
        let sums = expected.entry((kind, class)).or_default();
        *sums = [sums[0] + 1, sums[1] + time_ns, sums[2] + exclusive_ns];
        self.exclusive_ns.set(self.exclusive_ns.get() + exclusive_ns);
    }

    /// A frame runs from the last clock reading of `enter` to that of `exit`.
    fn frame(
        &self,
        kind: Kind,
        class: Class,
        enter: impl FnOnce(&Frames),
        body: impl FnOnce(),
        exit: impl FnOnce(&Frames),
    ) {
        self.hook(enter);
        let (start_ns, nested_before_ns) = self.last_reading.get();
        body();
        self.hook(exit);
        let (end_ns, nested_ns) = self.last_reading.get();
        let time_ns = end_ns - start_ns;
        self.expect(
            kind,
            class,
            time_ns,
            time_ns.saturating_sub(nested_ns.saturating_sub(nested_before_ns)),
        );
    }

    fn pass(&self, ns: u64) {
        self.now_ns.set(self.now_ns.get() + ns);
    }

    fn play(&self, works: &[Work]) {
        for work in works {
            match *work {
                Work::Run(ns) => self.pass(ns),
                Work::Syscall(number, class, ref body) => {
                    let key = Key::new(Kind::Syscall, number).with_class(class);
                    let exit = |frames: &Frames| _ = frames.syscall_exit(self, number, || key);
                    self.frame(
                        Kind::Syscall,
                        class,
                        |frames| frames.syscall_enter(self, key, number),
                        || self.play(body),
                        exit,
                    );
                }
                Work::Fault(kind, ref body) => {
                    self.frame(
                        kind,
                        Class::Plain,
                        |frames| frames.fault_begin(self),
                        || self.play(body),
                        |frames| frames.fault_end(self, kind),
                    );
                }
                Work::Irq(line, ns) => {
                    let key = Key::new(Kind::DeviceIrq, line);
                    self.in_irq.set(true);
                    self.frame(
                        Kind::DeviceIrq,
                        Class::Plain,
                        |frames| frames.irq_enter(self, key),
                        || self.pass(ns),
                        |frames| frames.irq_exit(self, key),
                    );
                    self.in_irq.set(false);
                }
                Work::Softirq(number, ref packets) => {
                    let receive = || {
                        for (class, body) in packets {
                            if *class == Class::Plain {
                                self.play(body);
                            } else {
                                let end = |frames: &Frames| frames.packet(self, Class::Plain);
                                self.frame(
                                    Kind::Packet,
                                    *class,
                                    |frames| frames.packet(self, *class),
                                    || self.play(body),
                                    end,
                                );
                            }
                        }
                    };
                    let exit = |frames: &Frames| frames.softirq_exit(self, number);
                    self.frame(
                        Kind::Softirq,
                        Class::Plain,
                        |frames| frames.softirq_enter(self, number),
                        receive,
                        exit,
                    );
                }
                Work::Sleep { blocked_ns, queued_ns } => {
                    self.hook(|frames| {
                        frames.switch_out(
                            self,
                            self.now_ns.get(),
                            Departure::Sleeps { syscall: Key::NONE },
                        )
                    });
                    self.pass(blocked_ns);
                    self.hook(|frames| _ = frames.wake(self.now_ns.get()));
                    self.expect(Kind::Blocked, Class::Plain, blocked_ns, blocked_ns);
                    self.wait(Kind::RunQueue, queued_ns);
                }
                Work::Preempt(ns) => {
                    self.hook(|frames| {
                        frames.switch_out(self, self.now_ns.get(), Departure::Preempted)
                    });
                    self.wait(Kind::Preempted, ns);
                }
            }
        }
    }

    fn wait(&self, kind: Kind, ns: u64) {
        self.pass(ns);
        self.hook(|frames| {
            if frames.check_switch_in(self.now_ns.get()) {
                frames.ensure_woken(self.now_ns.get(), || self.has_run_delay.then_some(ns));
                frames.settle_wait(self, self.now_ns.get(), |_| 0);
            }
            frames.end_wait();
        });
        self.expect(kind, Class::Plain, ns, ns);
    }

    fn recorded(&self) -> Sums {
        let mut sums = Sums::new();
        for counter in self.slot.as_ref().unwrap().counters() {
            let (reading, sum) = (
                counter.read(),
                sums.entry((counter.key().kind().unwrap(), counter.key().class())).or_default(),
            );
            *sum =
                [sum[0] + reading.calls, sum[1] + reading.time_ns, sum[2] + reading.exclusive_ns];
        }
        sums
    }

    fn repairs(&self) -> u64 {
        let counts = Repair::ALL.into_iter().filter(|&repair| repair != Repair::UnpairedSwitchNs);
        counts.map(|repair| self.frames.repairs(repair)).sum()
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_nesting_is_exact_even_when_interrupts_land_in_the_hooks(
        life in life(),
        // A quiet reading follows each intrusion, as the bounded retry needs.
        intrusions in vec(prop::option::of((any::<bool>(), 1..30_u64)), 0..60),
    ) {
        let machine = Machine::new();
        machine.intrusions.borrow_mut().extend(intrusions.into_iter().flat_map(|one| [one, None]));
        machine.play(&life);
        prop_assert_eq!(machine.recorded(), machine.expected.take());
        prop_assert_eq!(machine.repairs(), 0);
    }

    #[test]
    fn lost_events_count_no_instant_twice_and_heal_by_the_next_system_call(
        before in life(),
        losses in vec(prop::bool::weighted(0.15), 0..200),
        after in life(),
    ) {
        let mut machine = Machine::new();
        machine.losses.borrow_mut().extend(losses);
        machine.play(&before);
        machine.losses.borrow_mut().clear();
        machine.play(&[Work::Syscall(100, Class::Plain, Vec::new())]);
        let exclusive_ns: u64 = machine.recorded().values().map(|sums| sums[2]).sum();
        prop_assert!(exclusive_ns < machine.now_ns.get());
        prop_assert!(machine.repairs() <= 2 * machine.lost.get());

        let repairs = machine.repairs();
        machine.slot = Some(Box::new(Slot::new()));
        machine.expected.take();
        machine.play(&after);
        prop_assert_eq!(machine.recorded(), machine.expected.take());
        prop_assert_eq!(machine.repairs(), repairs);
    }
}

#[test]
fn each_lost_half_of_a_pair_is_counted_once() {
    let cases = [
        (
            Work::Syscall(1, Class::Plain, vec![]),
            [Repair::SyscallWithoutEntry, Repair::SyscallWithoutExit],
        ),
        (
            Work::Fault(Kind::MinorFault, vec![]),
            [Repair::FaultWithoutStart, Repair::FaultWithoutEnd],
        ),
        (Work::Irq(1, 5), [Repair::UnpairedIrq; 2]),
        (Work::Softirq(1, vec![]), [Repair::UnpairedSoftirq; 2]),
        (Work::Preempt(5), [Repair::UnpairedSwitch; 2]),
    ];
    for (work, repairs) in cases {
        for (half, repair) in repairs.into_iter().enumerate() {
            let machine = Machine::new();
            machine.losses.borrow_mut().extend([half == 0, half == 1]);
            machine.play(&[work.clone(), Work::Syscall(2, Class::Plain, vec![])]);
            assert_eq!((machine.frames.repairs(repair), machine.repairs()), (1, 1), "{work:?}");
        }
    }
}

#[test]
fn a_full_slot_folds_routines_and_keeps_every_call() {
    let slot = Box::new(Slot::new());
    let keys = (0..2000).map(|number| Key::new(Kind::Syscall, number));
    let exact = keys.filter(|&key| slot.add(Level::Task, key, 3, 2) == key).count();
    assert_eq!((exact, slot.counters().len()), (360, 361));
    assert!(slot.counters().len() < EVENT_COUNTERS);
    assert_eq!(
        slot.counters().iter().map(|counter| counter.read().exclusive_ns).sum::<u64>(),
        4000
    );
}

#[test]
fn a_reader_finds_every_change_with_the_ring_or_without() {
    for updates in [1, 63, 64, 65, 500] {
        let slot = Box::new(Slot::new());
        (0..updates).for_each(|number| {
            _ = slot.add(Level::Task, Key::new(Kind::Syscall, number % 100), 1, 1)
        });
        let mut calls = BTreeMap::new();
        slot.visit_changes(0, slot.generation.get(), |index, counter| {
            _ = calls.insert(index, counter.calls())
        });
        assert_eq!(calls.values().sum::<u64>(), u64::from(updates));
    }
}

#[test]
fn a_sleep_whose_end_was_missed_is_still_blocked_time() {
    let machine = Machine::new();
    machine.losses.borrow_mut().extend([false, false, false, true]);
    machine.play(&[Work::Syscall(
        1,
        Class::Plain,
        vec![Work::Sleep { blocked_ns: 90, queued_ns: 10 }],
    )]);
    let expected = [
        ((Kind::Syscall, Class::Plain), [1, 100, 10]),
        ((Kind::Blocked, Class::Plain), [1, 90, 90]),
    ];
    assert_eq!((machine.recorded(), machine.repairs()), (expected.into(), 1));
    assert_eq!(machine.frames.repairs(Repair::UnpairedSwitchNs), 10);
}

#[test]
fn a_missed_wake_up_is_dated_by_the_scheduler_or_counted() {
    for (has_run_delay, blocked_ns, missed) in [(true, 90, 0), (false, 100, 1)] {
        let machine = Machine { has_run_delay, ..Machine::new() };
        machine.losses.borrow_mut().extend([false, true]);
        machine.play(&[Work::Sleep { blocked_ns: 90, queued_ns: 10 }]);
        let waits = [(Kind::Blocked, blocked_ns), (Kind::RunQueue, 100 - blocked_ns)];
        let expected = waits.map(|(kind, ns)| ((kind, Class::Plain), [1, ns, ns]));
        assert_eq!(machine.recorded(), expected.into());
        assert_eq!([machine.frames.repairs(Repair::WakeupMissed), machine.repairs()], [missed; 2]);
    }
}

#[test]
fn the_bound_on_an_unpaired_switch_covers_the_time_that_went_missing() {
    for lost_half in [[true, false], [false, true]] {
        let machine = Machine::new();
        machine.play(&[Work::Run(1000), Work::Preempt(7)]);
        machine.losses.borrow_mut().extend(lost_half);
        machine.play(&[Work::Preempt(500), Work::Preempt(3)]);
        let recorded_ns = machine.recorded()[&(Kind::Preempted, Class::Plain)][1];
        assert_eq!((recorded_ns, machine.frames.repairs(Repair::UnpairedSwitchNs)), (10, 500));
    }
}

#[test]
fn a_thread_makes_up_for_its_unseen_switch_in_even_after_an_interrupt() {
    let machine = Machine::new();
    machine.losses.borrow_mut().extend([false, false, true]);
    machine.play(&[Work::Sleep { blocked_ns: 90, queued_ns: 10 }, Work::Irq(1, 5)]);
    let frames = &machine.frames;
    frames.settle_wait(&machine, frames.unseen_switch_in_ns(&machine), |_| 0);
    frames.end_wait();
    machine.play(&[Work::Syscall(1, Class::Plain, vec![]), Work::Preempt(3)]);
    assert_eq!((machine.recorded(), machine.repairs()), (machine.expected.take(), 0));
}

#[test]
fn time_of_groups_that_are_not_measured_stays_with_what_lies_around_it() {
    let machine = Machine::new();
    machine.frames.filter.set(KeyFilter::new(GroupSet::only([Group::Socket, Group::Irq])));
    let body = || vec![Work::Run(1), Work::Irq(1, 20), Work::Preempt(300)];
    machine.play(&[Work::Syscall(1, Class::Tcp, body()), Work::Syscall(2, Class::Plain, body())]);
    let expected = [
        ((Kind::Syscall, Class::Socket), [1, 321, 301]),
        ((Kind::DeviceIrq, Class::Plain), [2, 40, 40]),
    ];
    assert_eq!((machine.recorded(), machine.repairs()), (expected.into(), 0));
}

/// Has no room for what happens inside a system call.
struct Slotless(Cell<u64>, Cell<KernelSpan>);

impl Meter for Slotless {
    fn now_ns(&self) -> u64 {
        self.0.replace(self.0.get() + 10)
    }

    fn record(&self, level: Level, span: KernelSpan) -> bool {
        self.1.set(span);
        level == Level::Task
    }
}

#[test]
fn the_time_of_a_lost_span_is_not_taken_from_the_one_around_it() {
    let (frames, meter) = (Frames::default(), Slotless(Cell::new(1), Cell::default()));
    let irq = Key::new(Kind::DeviceIrq, 1);
    frames.syscall_enter(&meter, Key::new(Kind::Syscall, 0), 0);
    frames.irq_enter(&meter, irq);
    frames.irq_exit(&meter, irq);
    frames.finish(&meter);
    assert_eq!((meter.1.get().time_ns, meter.1.get().exclusive_ns), (30, 30));
}
