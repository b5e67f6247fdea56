//! What a thread does at each boundary under `ktaud --trace`, `--counter` and `--probe`.

use ktau_common::protocol::Op;
use ktau_common::task::option;
use ktau_core::arch;
use ktau_core::engine::Standing;
use ktau_core::trace::Control;
use ktau_core::trace::ring::{Mark, Ring, Sense};

use crate::diversion::Reason;
use crate::recorder::Recorder;
use crate::{process, sys};

/// More marks than one start or stop leaves.
const SPARE_MARKS: u64 = 32;
/// A thread whose ring is full waits for the daemon in this many naps, and then drops marks.
const NAPS: u32 = 2000;
const NAP_NS: i64 = 500_000;

#[derive(Default)]
pub struct Observers {
    ring: Option<&'static Ring>,
    last: Mark,
    /// The daemon did not make room in time, and is not waited for until it has.
    gave_up: bool,
    counts: bool,
    is_paused: bool,
    /// The last node that was announced among the thread's probe hits, if they are wanted there.
    announced: Option<u32>,
}

impl Recorder {
    /// `options` are those of the daemon's welcome. Ends the enrolment, which is own work.
    pub fn observe(&mut self, options: u32) {
        let (ring, counts) = (self.engine.backing().ring(), options & option::COUNT != 0);
        if let Some(ring) = ring {
            ring.origin_ns.store(self.origin_ns(), std::sync::atomic::Ordering::Relaxed);
        }
        let announced = (options & option::ANNOUNCE != 0).then_some(0);
        self.observers = Observers { ring, counts, announced, ..Observers::default() };
        self.own_work(|_| {});
        self.set_diverted(Reason::Observed, ring.is_some() || counts || announced.is_some());
    }

    /// Has the eBPF side bring the perf counters in the slot up to date.
    #[inline]
    pub fn read_counters(&mut self) {
        if !self.observers.counts {
            return;
        }
        if process::is_sandboxed() {
            const WHY: &str = "and all others ran under a seccomp filter, so their counters were \
                read at context switches alone";
            return self.engine.warn(b"(any)", WHY);
        }
        sys::mark(Op::Count, 0);
    }

    /// Tells the trace where the engine stands, if that is news.
    #[inline]
    pub fn leave_mark(&mut self, ends_own_work: bool) {
        self.announce_node();
        if ends_own_work {
            self.announce(Op::Detour, 0);
        }
        let Some(ring) = self.observers.ring else { return };
        let (standing, generation) = (self.engine.standing(), self.seen());
        let mark = Mark { standing, generation, sense: Sense::Boundary };
        if std::mem::replace(&mut self.observers.last, mark) != mark {
            ring.push(if ends_own_work {
                Mark { sense: Sense::OwnWorkEnds, ..mark }
            } else {
                mark
            });
        }
        let is_paused = self.engine.is_paused();
        if std::mem::replace(&mut self.observers.is_paused, is_paused) != is_paused {
            let control = if is_paused { Control::Pause } else { Control::Resume };
            ring.push(Mark { sense: Sense::Control(control), ..mark });
        }
    }

    /// Tells the trace of something that happens at this boundary, and of its `size` if it has one.
    #[inline]
    pub fn tell_trace(&mut self, sense: Sense, size: u64) {
        if let Some(ring) = self.observers.ring {
            self.leave_mark(false);
            let standing = Standing { now_ns: size, ..Standing::default() };
            ring.push(Mark { sense, standing, ..self.observers.last });
        }
    }

    fn announce_node(&mut self) {
        let Some(last) = &mut self.observers.announced else { return };
        let node = self.engine.standing().node;
        if std::mem::replace(last, node) != node {
            self.announce(Op::Stand, node.into());
        }
    }

    /// Puts a word among the thread's probe hits, if that is wanted.
    #[inline]
    pub fn announce(&mut self, op: Op, operand: u64) {
        if self.observers.announced.is_none() {
            return;
        }
        if process::is_sandboxed() {
            const WHY: &str = "and all others ran under a seccomp filter, so from then on they \
                are missing in threads that call probed functions";
            self.observers.announced = None;
            return self.engine.warn(b"(any)", WHY);
        }
        sys::mark(op, operand);
    }

    /// Waits, as ktau's own work, until the next boundary has room in the ring.
    #[inline]
    pub fn make_room_for_marks(&mut self) {
        let Some(ring) = self.observers.ring else { return };
        if ring.room() >= SPARE_MARKS {
            self.observers.gave_up = false;
        } else if !self.observers.gave_up && !process::is_sandboxed() {
            self.observers.gave_up = self.own_work(|_| {
                (0..NAPS).all(|_| {
                    nap();
                    ring.room() < SPARE_MARKS
                })
            });
        }
    }
}

fn nap() {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: NAP_NS };
    let arguments = [0, 0, &raw mut time as usize, 0];
    // SAFETY: the pointer is to a local. With no signal mask, the fifth argument is not read.
    unsafe { arch::marked_syscall(libc::SYS_ppoll, arguments, Op::Uncounted, 0) };
}
