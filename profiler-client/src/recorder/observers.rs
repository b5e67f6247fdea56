//! What a thread does at each boundary under `ktaud --trace`, `--counter` and `--probe`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ktau_common::group::{Group, GroupSet};
use ktau_common::protocol::{Op, RegisterReply};
use ktau_common::task::TaskOptions;
use ktau_core::driver::Control;
use ktau_core::engine::{Cursor, Engine};
use ktau_core::format::trace::ring::{Mark, Ring, Sense};

use crate::process::memory::{ArenaMemory, Mapped};
use crate::{process, sys};

/// More marks than one start or stop leaves.
const SPARE_MARKS: u64 = 32;
/// A thread whose ring is full sleeps this often for the daemon, and then drops marks.
const MAX_SLEEPS: u32 = 2000;
const SLEEP: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Observers {
    ring: Option<Mapped<Ring>>,
    last: Mark,
    /// The daemon did not make room in time, and is not waited for until it has.
    gave_up: bool,
    counts: bool,
    syscalls_are_traced: bool,
    is_paused: bool,
    /// The last node that was announced among the thread's probe hits, if they are wanted there.
    announced: Option<u32>,
}

impl Observers {
    pub fn new(ring: Option<Mapped<Ring>>, reply: &RegisterReply) -> Self {
        Self {
            ring,
            counts: reply.options.contains(TaskOptions::COUNT),
            syscalls_are_traced: GroupSet::from_bits(reply.measured as u16)
                .contains(Group::Syscall),
            announced: reply.options.contains(TaskOptions::ANNOUNCE).then_some(0),
            ..Self::default()
        }
    }

    /// Says when the engine's time was 0, on `CLOCK_MONOTONIC`.
    pub fn set_origin(&self, origin_ns: u64) {
        if let Some(ring) = &self.ring {
            ring.origin_ns.store(origin_ns, Relaxed);
        }
    }

    pub fn traces(&self) -> bool {
        self.ring.is_some()
    }

    /// Whether boundaries take system calls.
    pub fn make_calls(&self) -> bool {
        self.counts || self.announced.is_some()
    }

    /// Has the eBPF side bring the perf counters in the slot up to date.
    #[inline]
    pub fn read_counters(&self, engine: &mut Engine<ArenaMemory>) {
        if !self.counts {
            return;
        }
        if process::is_sandboxed() {
            const WHY: &str = "and all others ran under a seccomp filter, so their counters were \
                read at context switches alone";
            return engine.warn(b"(any)", WHY);
        }
        self.mark(Op::Count, 0);
    }

    /// Tells where the engine stands, if that is news. It has charged up to `generation`.
    #[inline]
    pub fn leave_mark(&mut self, engine: &mut Engine<ArenaMemory>, generation: u64, sense: Sense) {
        self.announce_node(engine);
        if sense == Sense::OwnWorkEnds {
            self.announce(engine, Op::AnnounceSlowPath, 0);
        }
        if let Some(ring) = &self.ring {
            let mark = Mark { cursor: engine.cursor(), generation, sense: Sense::Boundary };
            if std::mem::replace(&mut self.last, mark) != mark {
                ring.push(Mark { sense, ..mark });
            }
        }
        let is_paused = engine.is_paused();
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            let control = if is_paused { Control::Pause } else { Control::Resume };
            self.tell(engine, Mark { sense: Sense::Control(control), ..self.last });
        }
    }

    /// Tells the trace of something that happens at this boundary, and of its `size` if it has one.
    #[inline]
    pub fn tell_trace(
        &mut self,
        engine: &mut Engine<ArenaMemory>,
        generation: u64,
        sense: Sense,
        size: u64,
    ) {
        if self.ring.is_some() {
            self.leave_mark(engine, generation, Sense::Boundary);
        }
        let cursor = Cursor { now_ns: size, ..Cursor::default() };
        self.tell(engine, Mark { sense, cursor, ..self.last });
    }

    /// Leaves a mark that is no boundary. Among probe hits, only controls are wanted.
    #[inline]
    fn tell(&mut self, engine: &mut Engine<ArenaMemory>, mark: Mark) {
        if let Some(ring) = &self.ring {
            ring.push(mark);
        } else if let (Some(node), Sense::Control(control)) = (self.announced, mark.sense) {
            self.announce(engine, Op::AnnounceNode, (control as u64) << 32 | u64::from(node));
        }
    }

    pub fn announce_own_work(&mut self, engine: &mut Engine<ArenaMemory>) {
        self.announce(engine, Op::AnnounceSlowPath, 1);
    }

    fn announce_node(&mut self, engine: &mut Engine<ArenaMemory>) {
        let Some(last) = &mut self.announced else { return };
        let node = engine.cursor().node;
        if std::mem::replace(last, node) != node {
            self.announce(engine, Op::AnnounceNode, node.into());
        }
    }

    /// Puts a word among the thread's probe hits, if that is wanted.
    #[inline]
    fn announce(&mut self, engine: &mut Engine<ArenaMemory>, op: Op, operand: u64) {
        if self.announced.is_none() {
            return;
        }
        if process::is_sandboxed() {
            const WHY: &str = "and all others ran under a seccomp filter, so from then on they \
                are missing in threads that call probed functions";
            self.announced = None;
            return engine.warn(b"(any)", WHY);
        }
        self.mark(op, operand);
    }

    #[inline]
    fn mark(&self, op: Op, operand: u64) {
        if self.syscalls_are_traced {
            sys::mark_traced(op, operand)
        } else {
            sys::mark(op, operand)
        }
    }

    /// Whether the next boundary may find the ring full, and the daemon is worth waiting for.
    #[inline]
    pub fn must_wait_for_room(&mut self) -> bool {
        let lacks_room = self.lacks_room();
        self.gave_up &= lacks_room;
        lacks_room && !self.gave_up && !process::is_sandboxed()
    }

    pub fn wait_for_room(&mut self) {
        for _ in 0..MAX_SLEEPS {
            sys::sleep_uncounted(SLEEP);
            if !self.lacks_room() {
                return;
            }
        }
        self.gave_up = true;
    }

    fn lacks_room(&self) -> bool {
        self.ring.as_ref().is_some_and(|ring| ring.room() < SPARE_MARKS)
    }
}
