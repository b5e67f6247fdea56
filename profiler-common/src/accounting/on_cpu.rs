//! What happens to a thread while it runs: system calls, faults, signals and interrupts.

use super::frames::{ANY_NUMBER, Frames, Instant, KernelSpan, Meter};
use super::repair::Repair;
use crate::key::{Class, Key, Kind};
use crate::slot::Level;

/// In place of a number, marks the frame of an interrupt that ktau's own timer has caused.
const OWN_IRQ: u32 = 1;

impl Frames {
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
    /// Returns the call, if it counts.
    #[inline(always)]
    pub fn syscall_exit(
        &self,
        meter: &impl Meter,
        number: u32,
        key: impl FnOnce() -> Key,
    ) -> Option<KernelSpan> {
        self.heal_above_syscall(meter);
        let expected = self.syscall.number.get();
        let open = self.syscall.take();
        let end = self.instant(meter);
        let mut span = self.span(&self.syscall, open, end);
        if open.is_none() || expected != number && expected != ANY_NUMBER {
            if self.skip_exit.get() != 0 {
                self.skip_exit.set(0);
                return None;
            }
            if !open.is_none() {
                self.count(Repair::SyscallWithoutExit);
            }
            self.count(Repair::SyscallWithoutEntry);
            span = KernelSpan {
                key: key().outermost_if(true),
                end_ns: end.now_ns,
                ..KernelSpan::default()
            };
        }
        self.record(meter, Level::Task, span);
        self.filter.get().keeps(span.key).then_some(span)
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
        let mut span = self.span(&self.fault, open.with_kind(kind), end);
        if open.is_none() {
            self.count_unless_guessed(Repair::FaultWithoutStart);
            (span.time_ns, span.exclusive_ns) = (0, 0);
        }
        self.record(meter, Level::Task, span);
    }

    #[inline(always)]
    pub fn signal(&self, meter: &impl Meter, signal: u32, has_handler: bool) {
        // A fault on a bad address ends in a signal, and in nothing else.
        self.discard(&self.fault, Repair::FaultWithoutEnd);
        if has_handler {
            self.handlers.set(self.handlers.get() << 8 | u64::from(signal & 0xff));
        }
        let key = Key::new(Kind::Signal, signal);
        self.record(
            meter,
            Level::Task,
            KernelSpan { key, end_ns: meter.now_ns(), ..KernelSpan::default() },
        );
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
        self.irq.number.set(0);
        let from_user = !(self.syscall.is_open() || self.fault.is_open() || self.softirq.is_open());
        Self::open_at(&self.irq, key.outermost_if(from_user), now);
    }

    /// The open interrupt is ktau's own, and is not recorded. False if there is none.
    #[inline(always)]
    pub fn disown_irq(&self) -> bool {
        self.irq.number.set(OWN_IRQ);
        self.irq.is_open()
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
        if frame.number.get() == OWN_IRQ {
            return;
        }
        // Only other handlers nest in a handler, and IRQ counts each instant once.
        let span = self.span(frame, open, now);
        self.record(meter, Level::Irq, KernelSpan { time_ns: span.exclusive_ns, ..span });
    }

    #[inline(always)]
    fn heal_at_syscall(&self, meter: &impl Meter) {
        if self.syscall.is_open() {
            self.syscall.take();
            self.count_unless_guessed(Repair::SyscallWithoutExit);
        }
        self.heal_above_syscall(meter);
        self.stop_guessing();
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
}
