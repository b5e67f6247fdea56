//! A thread's open frames, and the arithmetic that ends one.

use super::repair::Repair;
use crate::group::KeyFilter;
use crate::key::{Key, Kind};
use crate::shared::Shared;
use crate::slot::{LEVELS, Level};

/// One finished kernel span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelSpan {
    pub key: Key,
    pub end_ns: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

/// The clock, and where kernel spans go.
pub trait Meter {
    fn now_ns(&self) -> u64;
    /// False if the kernel span is lost. Its time then stays with whatever lies around it.
    fn record(&self, level: Level, span: KernelSpan) -> bool;
}

/// The number of a system call whose exit may carry any number.
pub const ANY_NUMBER: u32 = u32::MAX;

#[derive(Clone, Default)]
#[repr(C)]
pub(super) struct Frame {
    /// [`Key::NONE`] while closed.
    pub(super) key: Shared<Key>,
    /// What its exit must name, where that is not the key's id.
    pub(super) number: Shared<u32>,
    pub(super) start_ns: Shared<u64>,
    pub(super) recorded_before_ns: Shared<u64>,
}

impl Frame {
    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        !self.key.get().is_none()
    }

    #[inline(always)]
    pub(super) fn take(&self) -> Key {
        let key = self.key.get();
        self.key.set(Key::NONE);
        key
    }
}

/// A time, and the exclusive time recorded up to it.
#[derive(Clone, Copy)]
pub(super) struct Instant {
    pub(super) now_ns: u64,
    pub(super) recorded_ns: u64,
}

/// A thread's open frames. All zeros is a thread in user mode.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Frames {
    pub(super) recorded_ns: [Shared<u64>; LEVELS],
    /// Leaves out the groups that the thread's session does not measure.
    pub filter: Shared<KeyFilter>,
    pub(super) syscall: Frame,
    /// The next exit belongs to a system call that is not counted, such as the fork that made us.
    pub(super) skip_exit: Shared<u32>,
    /// The open frames are a guess made at attach, so that replacing them is no repair.
    pub(super) guessed: Shared<u32>,
    /// Its `recorded_before_ns` leaves out its own level. While it is closed, its `start_ns` is when
    /// the thread was last known to get a CPU.
    pub(super) off_cpu: Frame,
    pub(super) woken_ns: Shared<u64>,
    pub(super) fault: Frame,
    pub(super) softirq: Frame,
    pub(super) packet: Frame,
    pub(super) irq: Frame,
    /// A handler that a demultiplexing handler calls.
    pub(super) inner_irq: Frame,
    /// The signals whose handlers are running, innermost in the lowest byte.
    pub(super) handlers: Shared<u64>,
    pub(super) repairs: [Shared<u64>; Repair::ALL.len()],
}

impl Frames {
    #[inline(always)]
    pub fn count(&self, repair: Repair) {
        self.repairs[repair as usize].add(1);
    }

    pub fn repairs(&self, repair: Repair) -> u64 {
        self.repairs[repair as usize].get()
    }

    /// Changes whenever a kernel span is recorded.
    #[inline(always)]
    pub fn recorded_ns(&self) -> u64 {
        self.recorded_on_cpu_ns().wrapping_add(self.recorded_ns[Level::OffCpu as usize].get())
    }

    /// Whether the next event comes straight from the thread's own code.
    #[inline(always)]
    pub fn is_in_user_mode(&self) -> bool {
        let frames = [&self.syscall, &self.fault, &self.softirq, &self.irq];
        frames.iter().fold(0, |keys, frame| keys | frame.key.get().0) == 0
    }

    /// Whether a sample that finds the thread in the kernel stands for time that no span has.
    /// Where system calls are measured, that is only the way in and out, and is not sampled.
    #[inline(always)]
    pub fn wants_kernel_sample(&self) -> bool {
        let is_measured =
            |frame: &Frame| frame.is_open() && self.filter.get().keeps(frame.key.get());
        !self.filter.get().keeps(Key::new(Kind::Syscall, 0))
            && !is_measured(&self.fault)
            && !is_measured(&self.softirq)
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
        self.leave_cpu(waiting, now_ns);
    }

    /// From now on every stale frame is a repair.
    #[inline(always)]
    pub fn stop_guessing(&self) {
        self.guessed.set(0);
    }

    #[inline(always)]
    pub(super) fn leave_cpu(&self, key: Key, now_ns: u64) {
        self.woken_ns.set(0);
        let start = Instant { now_ns, recorded_ns: self.recorded_on_cpu_ns() };
        Self::open_at(&self.off_cpu, key, start);
    }

    #[inline(always)]
    pub(super) fn recorded_on_cpu_ns(&self) -> u64 {
        let [task, softirq, irq, _] = &self.recorded_ns;
        task.get().wrapping_add(softirq.get()).wrapping_add(irq.get())
    }

    #[inline(always)]
    pub(super) fn discard(&self, frame: &Frame, repair: Repair) {
        if frame.is_open() {
            frame.take();
            self.count(repair);
        }
    }

    #[inline(always)]
    pub(super) fn count_unless_guessed(&self, repair: Repair) {
        if self.guessed.get() == 0 {
            self.count(repair);
        }
    }

    /// Reads the clock at a moment when no nested kernel span ends between it and the sums.
    #[inline(always)]
    pub(super) fn instant(&self, meter: &impl Meter) -> Instant {
        let before_ns = self.recorded_ns();
        let instant = Instant { now_ns: meter.now_ns(), recorded_ns: self.recorded_ns() };
        if instant.recorded_ns == before_ns { instant } else { self.instant_again(meter) }
    }

    #[inline(always)]
    fn instant_again(&self, meter: &impl Meter) -> Instant {
        let mut instant = Instant { now_ns: 0, recorded_ns: self.recorded_ns() };
        // The verifier needs a bound. Past it, `span` keeps the figures in range.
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
    pub(super) fn open_at(frame: &Frame, key: Key, start: Instant) {
        frame.start_ns.set(start.now_ns);
        frame.recorded_before_ns.set(start.recorded_ns);
        frame.key.set(key);
    }

    #[inline(always)]
    pub(super) fn close(&self, meter: &impl Meter, level: Level, frame: &Frame) {
        let key = frame.take();
        self.record(meter, level, self.span(frame, key, self.instant(meter)));
    }

    #[inline(always)]
    pub(super) fn span(&self, frame: &Frame, key: Key, end: Instant) -> KernelSpan {
        // The clock can step back a little from one CPU to another.
        let time_ns = end.now_ns.saturating_sub(frame.start_ns.get());
        let nested_ns = end.recorded_ns.wrapping_sub(frame.recorded_before_ns.get());
        KernelSpan {
            key,
            end_ns: end.now_ns,
            time_ns,
            exclusive_ns: time_ns.saturating_sub(nested_ns),
        }
    }

    #[inline(always)]
    pub(super) fn record(&self, meter: &impl Meter, level: Level, span: KernelSpan) {
        let filter = self.filter.get();
        let measured = KernelSpan { key: filter.reclassify(span.key), ..span };
        if filter.keeps(span.key) && meter.record(level, measured) {
            self.recorded_ns[level as usize].add(span.exclusive_ns);
        }
    }
}
