//! Turns a thread's kernel events into correctly nested stays.
//!
//! ```text
//! system call  |-----------------------------------|   time 35, exclusive 35 - 4 - 11 = 20
//! page fault        |------------|                      time 12, exclusive 12 - 8 = 4 ...
//! off the CPU         |--------|        |--|            ... and 8 + 3 = 11
//! ```
//!
//! Each [`Level`] keeps the sum of the exclusive times that it has recorded. A stay's exclusive
//! time is its length less the growth of all four sums while it was open, so nobody walks a stack
//! and no level writes another's state, even when an interrupt lands inside this code.
//!
//! A frame whose end was missed is discarded when an event proves it stale, at the latest at the
//! next system call. Its time stays with whatever lies around it, and the repair is counted.

use crate::key::{Class, Key, Kind};
use crate::shared::Shared;
use crate::slot::{LEVELS, Level};

/// One finished stay in the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stay {
    pub key: Key,
    pub end_ns: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

/// The clock, and where stays go.
pub trait Meter {
    fn now_ns(&self) -> u64;
    /// False if the stay is lost. Its time then stays with whatever lies around it.
    fn record(&self, level: Level, stay: Stay) -> bool;
}

/// The ways in which the kernel side loses or repairs a thread's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    SyscallWithoutExit,
    SyscallWithoutEntry,
    FaultWithoutEnd,
    FaultWithoutStart,
    UnpairedIrq,
    UnpairedSoftirq,
    UnpairedSwitch,
    RoutineFolded,
    CulpritFolded,
    StayLost,
    StreamRecordLost,
    CounterUnread,
}

impl Repair {
    /// Every repair, in order, with its name in reports.
    pub const ALL: [(Self, &'static str); 12] = [
        (Self::SyscallWithoutExit, "syscalls_without_exit"),
        (Self::SyscallWithoutEntry, "syscalls_without_entry"),
        (Self::FaultWithoutEnd, "faults_without_end"),
        (Self::FaultWithoutStart, "faults_without_start"),
        (Self::UnpairedIrq, "irqs_unpaired"),
        (Self::UnpairedSoftirq, "softirqs_unpaired"),
        (Self::UnpairedSwitch, "switches_unpaired"),
        (Self::RoutineFolded, "routines_folded"),
        (Self::CulpritFolded, "culprits_folded"),
        (Self::StayLost, "kernel_events_lost"),
        (Self::StreamRecordLost, "stream_records_lost"),
        (Self::CounterUnread, "counter_reads_failed"),
    ];
}

/// The number of a system call whose exit may carry any number.
pub const ANY_NUMBER: u32 = u32::MAX;

#[derive(Clone, Default)]
#[repr(C)]
struct Frame {
    /// [`Key::NONE`] while closed.
    key: Shared<Key>,
    /// What its exit must name, where that is not the key's id.
    number: Shared<u32>,
    start_ns: Shared<u64>,
    recorded_before_ns: Shared<u64>,
}

impl Frame {
    #[inline(always)]
    fn is_open(&self) -> bool {
        !self.key.get().is_none()
    }

    #[inline(always)]
    fn take(&self) -> Key {
        let key = self.key.get();
        self.key.set(Key::NONE);
        key
    }
}

/// A time, and the exclusive time recorded up to it.
#[derive(Clone, Copy)]
struct Instant {
    now_ns: u64,
    recorded_ns: u64,
}

/// A thread's open frames. All zeros is a thread in user mode.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Frames {
    recorded_ns: [Shared<u64>; LEVELS],
    syscall: Frame,
    /// The next exit belongs to a system call that is not counted, such as the fork that made us.
    skip_exit: Shared<u32>,
    /// The open frames are a guess made at attach, so that replacing them is no repair.
    guessed: Shared<u32>,
    off_cpu: Frame,
    woken_ns: Shared<u64>,
    fault: Frame,
    softirq: Frame,
    packet: Frame,
    irq: Frame,
    /// A handler that a demultiplexing handler calls.
    inner_irq: Frame,
    /// The signals whose handlers are running, innermost in the lowest byte.
    handlers: Shared<u64>,
    repairs: [Shared<u64>; Repair::ALL.len()],
}

impl Frames {
    #[inline(always)]
    pub fn count(&self, repair: Repair) {
        self.repairs[repair as usize].add(1);
    }

    pub fn repairs(&self, repair: Repair) -> u64 {
        self.repairs[repair as usize].get()
    }

    /// Changes whenever a stay is recorded.
    #[inline(always)]
    pub fn recorded_ns(&self) -> u64 {
        let [a, b, c, d] = &self.recorded_ns;
        a.get().wrapping_add(b.get()).wrapping_add(c.get()).wrapping_add(d.get())
    }

    pub fn in_kernel(&self) -> bool {
        self.syscall.is_open() || self.off_cpu.is_open()
    }

    /// Starts on a thread that was already there. `syscall` is the one that it sleeps in, and
    /// `waiting` is [`Kind::Blocked`], [`Kind::Preempted`] or [`Kind::RunQueue`]; either may be
    /// [`Key::NONE`].
    #[inline(always)]
    pub fn begin(&self, now_ns: u64, syscall: Key, waiting: Key) {
        let start = Instant { now_ns, recorded_ns: self.recorded_ns() };
        self.guessed.set(1);
        self.skip_exit.set(syscall.is_none().into());
        self.syscall.number.set(ANY_NUMBER);
        Self::open_at(&self.syscall, syscall.outermost_if(!syscall.is_none()), start);
        Self::open_at(&self.off_cpu, waiting, start);
    }

    #[inline(always)]
    pub fn syscall_enter(&self, meter: &impl Meter, key: Key, number: u32) {
        self.heal_at_syscall(meter);
        self.skip_exit.set(0);
        self.syscall.number.set(number);
        Self::open_at(&self.syscall, key.outermost_if(true), self.instant(meter));
    }

    /// Enters a system call that is not the program's.
    #[inline(always)]
    pub fn syscall_enter_uncounted(&self, meter: &impl Meter) {
        self.heal_at_syscall(meter);
        self.skip_exit.set(1);
    }

    /// The key for the system call that ends the innermost signal handler.
    #[inline(always)]
    pub fn signal_return(&self) -> Key {
        let handlers = self.handlers.get();
        self.handlers.set(handlers >> 8);
        Key::new(Kind::SignalReturn, handlers as u32 & 0xff)
    }

    /// Settles the class of the open system call, which has made a socket.
    #[inline(always)]
    pub fn classify_syscall(&self, class: Class) {
        if self.syscall.is_open() {
            self.syscall.key.set(self.syscall.key.get().with_class(class));
        }
    }

    /// An exec may return under another ABI's number, and ends all handlers.
    #[inline(always)]
    pub fn exec(&self) {
        self.syscall.number.set(ANY_NUMBER);
        self.handlers.set(0);
    }

    /// `key` is used only if the entry was not seen, as when seccomp or ptrace denied the call.
    #[inline(always)]
    pub fn syscall_exit(&self, meter: &impl Meter, number: u32, key: impl FnOnce() -> Key) {
        self.heal_above_syscall(meter);
        let expected = self.syscall.number.get();
        let open = self.syscall.take();
        let end = self.instant(meter);
        let mut stay = self.stay(&self.syscall, open, end);
        if open.is_none() || expected != number && expected != ANY_NUMBER {
            if self.skip_exit.get() != 0 {
                self.skip_exit.set(0);
                return;
            }
            if !open.is_none() {
                self.count(Repair::SyscallWithoutExit);
            }
            self.count(Repair::SyscallWithoutEntry);
            stay = Stay { key: key().outermost_if(true), end_ns: end.now_ns, ..Stay::default() };
        }
        self.record(meter, Level::Task, stay);
    }

    #[inline(always)]
    pub fn fault_begin(&self, meter: &impl Meter) {
        self.discard(&self.fault, Repair::FaultWithoutEnd);
        let key = Key::new(Kind::MinorFault, 0).outermost_if(!self.syscall.is_open());
        Self::open_at(&self.fault, key, self.instant(meter));
    }

    /// `kind` is [`Kind::MinorFault`] or [`Kind::MajorFault`].
    #[inline(always)]
    pub fn fault_end(&self, meter: &impl Meter, kind: Kind) {
        let open = self.fault.take();
        let end = self.instant(meter);
        let mut stay = self.stay(&self.fault, open.with_kind(kind), end);
        if open.is_none() {
            self.count_unless_guessed(Repair::FaultWithoutStart);
            (stay.time_ns, stay.exclusive_ns) = (0, 0);
        }
        self.record(meter, Level::Task, stay);
    }

    #[inline(always)]
    pub fn signal(&self, meter: &impl Meter, signal: u32, has_handler: bool) {
        // A fault on a bad address ends in a signal, and in nothing else.
        self.discard(&self.fault, Repair::FaultWithoutEnd);
        if has_handler {
            self.handlers.set(self.handlers.get() << 8 | u64::from(signal & 0xff));
        }
        let key = Key::new(Kind::Signal, signal);
        self.record(meter, Level::Task, Stay { key, end_ns: meter.now_ns(), ..Stay::default() });
    }

    #[inline(always)]
    pub fn softirq_enter(&self, meter: &impl Meter, number: u32) {
        self.discard(&self.softirq, Repair::UnpairedSoftirq);
        self.packet.take();
        Self::open_at(&self.softirq, Key::new(Kind::Softirq, number), self.instant(meter));
    }

    #[inline(always)]
    pub fn softirq_exit(&self, meter: &impl Meter, number: u32) {
        if self.softirq.key.get() != Key::new(Kind::Softirq, number) {
            self.softirq.take();
            self.packet.take();
            return self.count_unless_guessed(Repair::UnpairedSoftirq);
        }
        self.packet(meter, Class::Plain);
        self.close(meter, Level::Softirq, &self.softirq);
    }

    /// Ends the packet being received, and starts the next if it is TCP or ICMP.
    #[inline(always)]
    pub fn packet(&self, meter: &impl Meter, class: Class) {
        if self.packet.is_open() {
            self.close(meter, Level::Softirq, &self.packet);
        }
        if class != Class::Plain && self.softirq.is_open() {
            let nested = self.syscall.key.get().class() == class;
            let key = Key::new(Kind::Packet, 0).with_class(class).nested_if(nested);
            Self::open_at(&self.packet, key, self.instant(meter));
        }
    }

    /// `key` is a [`Kind::DeviceIrq`] or a [`Kind::Vector`].
    #[inline(always)]
    pub fn irq_enter(&self, meter: &impl Meter, key: Key) {
        let now = Instant { now_ns: meter.now_ns(), recorded_ns: self.recorded_ns() };
        self.discard(&self.inner_irq, Repair::UnpairedIrq);
        let outer = self.irq.key.get();
        if !outer.is_none() && key.is(Kind::DeviceIrq) && outer.routine() != key.routine() {
            return Self::open_at(&self.inner_irq, key, now);
        }
        self.discard(&self.irq, Repair::UnpairedIrq);
        let from_user = !(self.syscall.is_open() || self.fault.is_open() || self.softirq.is_open());
        Self::open_at(&self.irq, key.outermost_if(from_user), now);
    }

    #[inline(always)]
    pub fn irq_exit(&self, meter: &impl Meter, key: Key) {
        let now = Instant { now_ns: meter.now_ns(), recorded_ns: self.recorded_ns() };
        let frame = if self.inner_irq.key.get() == key {
            &self.inner_irq
        } else {
            self.discard(&self.inner_irq, Repair::UnpairedIrq);
            &self.irq
        };
        let open = frame.take();
        if open.outermost_if(true) != key.outermost_if(true) {
            return self.count_unless_guessed(Repair::UnpairedIrq);
        }
        // Only other handlers nest in a handler, and IRQ counts each instant once.
        let stay = self.stay(frame, open, now);
        self.record(meter, Level::Irq, Stay { time_ns: stay.exclusive_ns, ..stay });
    }

    /// The thread leaves its CPU at `now_ns`.
    #[inline(always)]
    pub fn switch_out(&self, meter: &impl Meter, now_ns: u64, preempted: bool) {
        self.discard(&self.inner_irq, Repair::UnpairedIrq);
        self.discard(&self.irq, Repair::UnpairedIrq);
        if self.off_cpu.is_open() {
            self.heal_switch(meter);
        }
        let inside = if self.fault.is_open() { &self.fault } else { &self.syscall }.key.get();
        let key = if preempted {
            Key::new(Kind::Preempted, 0)
        } else {
            Key::new(Kind::Blocked, inside.routine())
        };
        self.woken_ns.set(0);
        Self::open_at(&self.off_cpu, key, Instant { now_ns, recorded_ns: self.recorded_ns() });
    }

    /// Runs on the waker's CPU, and so stores nothing but a time.
    #[inline(always)]
    pub fn wake(&self, now_ns: u64) {
        self.woken_ns.set(now_ns);
    }

    /// The thread gets a CPU at `now_ns`. `culprit` is told how long it waited while runnable.
    #[inline(always)]
    pub fn switch_in(&self, meter: &impl Meter, now_ns: u64, culprit: impl FnOnce(u64) -> u32) {
        let mut key = self.off_cpu.take();
        // Nothing is recorded off the CPU, unless a switch in and a switch out were both missed.
        if key.is_none() || self.recorded_ns() != self.off_cpu.recorded_before_ns.get() {
            return self.count_unless_guessed(Repair::UnpairedSwitch);
        }
        let mut since_ns = self.off_cpu.start_ns.get().min(now_ns);
        let whole = |key, from_ns: u64, end_ns: u64| {
            let time_ns = end_ns - from_ns;
            Stay { key, end_ns, time_ns, exclusive_ns: time_ns }
        };
        if key.is(Kind::Blocked) {
            let woken_ns = self.woken_ns.get();
            let end_ns = if woken_ns == 0 { now_ns } else { woken_ns.max(since_ns).min(now_ns) };
            self.record(meter, Level::OffCpu, whole(key, since_ns, end_ns));
            if woken_ns == 0 {
                return;
            }
            (key, since_ns) = (Key::new(Kind::RunQueue, 0), end_ns);
        }
        let key = key.with_id(culprit(now_ns - since_ns));
        self.record(meter, Level::OffCpu, whole(key, since_ns, now_ns));
    }

    /// Ends every open frame: the thread has died, or this is a copy for a snapshot.
    pub fn finish(&self, meter: &impl Meter) {
        if self.off_cpu.is_open() {
            self.switch_in(meter, meter.now_ns(), |_| 0);
        }
        // A handler is too short to matter, and may be stale. So may a fault on a bad address.
        if self.syscall.is_open() {
            self.close(meter, Level::Task, &self.syscall);
        }
    }

    #[inline(always)]
    fn heal_at_syscall(&self, meter: &impl Meter) {
        if self.syscall.is_open() {
            self.syscall.take();
            self.count_unless_guessed(Repair::SyscallWithoutExit);
        }
        self.heal_above_syscall(meter);
        self.guessed.set(0);
    }

    /// Only the system call's own frame can be open at its entry or exit.
    #[inline(always)]
    fn heal_above_syscall(&self, meter: &impl Meter) {
        let frames = [&self.fault, &self.softirq, &self.irq, &self.off_cpu];
        if frames.iter().fold(0, |keys, frame| keys | frame.key.get().0) != 0 {
            self.heal(meter);
        }
    }

    #[inline(never)]
    fn heal(&self, meter: &impl Meter) {
        self.discard(&self.fault, Repair::FaultWithoutEnd);
        self.discard(&self.softirq, Repair::UnpairedSoftirq);
        self.packet.take();
        self.discard(&self.inner_irq, Repair::UnpairedIrq);
        self.discard(&self.irq, Repair::UnpairedIrq);
        if self.off_cpu.is_open() {
            self.heal_switch(meter);
        }
    }

    /// The thread is back on a CPU, and nobody saw when. The switch out still counts, and so does a
    /// sleep in the current system call up to its wake-up. The rest stays with what lies around it.
    #[inline(never)]
    fn heal_switch(&self, meter: &impl Meter) {
        let key = self.off_cpu.take();
        if self.guessed.get() == 0 {
            let mut stay = Stay { key, end_ns: self.off_cpu.start_ns.get(), ..Stay::default() };
            let slept_here = Key::new(Kind::Blocked, self.syscall.key.get().routine());
            if key == slept_here && self.syscall.is_open() && self.woken_ns.get() != 0 {
                let woken =
                    Instant { now_ns: self.woken_ns.get(), recorded_ns: self.recorded_ns() };
                stay = self.stay(&self.off_cpu, key, woken);
            }
            self.record(meter, Level::OffCpu, Stay { time_ns: stay.exclusive_ns, ..stay });
        }
        self.count_unless_guessed(Repair::UnpairedSwitch);
    }

    #[inline(always)]
    fn discard(&self, frame: &Frame, repair: Repair) {
        if frame.is_open() {
            frame.take();
            self.count(repair);
        }
    }

    #[inline(always)]
    fn count_unless_guessed(&self, repair: Repair) {
        if self.guessed.get() == 0 {
            self.count(repair);
        } else if repair == Repair::UnpairedSwitch {
            self.guessed.set(0);
        }
    }

    /// Reads the clock at a moment when no nested stay ends between it and the sums.
    #[inline(always)]
    fn instant(&self, meter: &impl Meter) -> Instant {
        let before_ns = self.recorded_ns();
        let instant = Instant { now_ns: meter.now_ns(), recorded_ns: self.recorded_ns() };
        if instant.recorded_ns == before_ns { instant } else { self.instant_again(meter) }
    }

    #[inline(always)]
    fn instant_again(&self, meter: &impl Meter) -> Instant {
        let mut instant = Instant { now_ns: 0, recorded_ns: self.recorded_ns() };
        // The verifier needs a bound. Past it, `stay` keeps the figures in range.
        for _ in 0..3 {
            let before_ns = instant.recorded_ns;
            instant = Instant { now_ns: meter.now_ns(), recorded_ns: self.recorded_ns() };
            if instant.recorded_ns == before_ns {
                break;
            }
        }
        instant
    }

    #[inline(always)]
    fn open_at(frame: &Frame, key: Key, start: Instant) {
        frame.start_ns.set(start.now_ns);
        frame.recorded_before_ns.set(start.recorded_ns);
        frame.key.set(key);
    }

    #[inline(always)]
    fn close(&self, meter: &impl Meter, level: Level, frame: &Frame) {
        let key = frame.take();
        self.record(meter, level, self.stay(frame, key, self.instant(meter)));
    }

    #[inline(always)]
    fn stay(&self, frame: &Frame, key: Key, end: Instant) -> Stay {
        // The clock can step back a little from one CPU to another.
        let time_ns = end.now_ns.saturating_sub(frame.start_ns.get());
        let nested_ns = end.recorded_ns.wrapping_sub(frame.recorded_before_ns.get());
        Stay { key, end_ns: end.now_ns, time_ns, exclusive_ns: time_ns.saturating_sub(nested_ns) }
    }

    #[inline(always)]
    fn record(&self, meter: &impl Meter, level: Level, stay: Stay) {
        if meter.record(level, stay) {
            self.recorded_ns[level as usize].add(stay.exclusive_ns);
        }
    }
}
