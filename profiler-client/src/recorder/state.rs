//! All that one thread records with.

use std::sync::atomic::Ordering::Relaxed;

use ktau_common::protocol::{Op, RegisterReply};
use ktau_common::slot::{Reading, SlotFlags};
use ktau_core::driver::Driver;
use ktau_core::engine::Engine;
use ktau_core::engine::annotations::RecentAnnotations;
use ktau_core::os::clock::{Clock, Source};
use ktau_core::{Group, GroupSet, Key};

use super::kernel_reader::KernelReader;
use super::observers::Observers;
use super::policy::Policy;
use crate::process::memory::{ArenaMemory, ThreadMemory};
use crate::process::threads::ThreadEntry;
use crate::process::{self, controls, timer_groups};
use crate::sys;

pub struct Recorder {
    pub(super) driver: Driver<ArenaMemory>,
    pub(super) kernel: KernelReader,
    pub(super) path: Path,
    pub(super) policy: Policy,
    pub(super) observers: Observers,
    /// The groups that the daemon measures.
    measured: GroupSet,
    /// The thread's allocations so far, and their bytes.
    pub allocated: [u64; 2],
    pub(super) collectives: Collectives,
    pub(super) mpi_rows: RecentAnnotations,
}

/// The last start or stop of a blocking MPI collective.
#[derive(Default)]
pub(super) struct Collectives {
    pub marked_ns: u64,
    /// The slot's, at that time.
    pub generation: u64,
    /// The time before the one that is running.
    pub before_ns: u64,
}

/// Which way a thread's starts and stops go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// They are tried inline first.
    Fast,
    /// Each leaves a mark for the trace, and is otherwise as on the fast path.
    Traced,
    /// Each is looked at: the thread prints or is observed, is paused or switched off, or has a
    /// reset to obey. So these cost the fast path nothing.
    Slow,
}

impl Recorder {
    /// `inherit` may give the engine what a parent process had recorded, or had open.
    pub fn new(
        memory: ThreadMemory,
        reply: &RegisterReply,
        inherit: impl FnOnce(&mut Engine<ArenaMemory>),
    ) -> Option<Self> {
        let thread_entry = memory.arena.thread_entry();
        let policy = Policy::of_new_thread();
        let mut engine = Engine::new(memory.arena, reply.slowest)?;
        inherit(&mut engine);
        engine.follow_empty_slot()?;
        policy.prepare(&mut engine);

        let clock = Clock::new(Source::from_number(reply.clock), 0);
        thread_entry.resets.store(controls::resets(), Relaxed);
        Some(Self {
            driver: Driver::new(engine),
            observers: Observers::new(memory.ring, reply),
            kernel: KernelReader { slot: memory.slot, seen: 0, clock },
            path: Path::Slow,
            policy,
            measured: GroupSet::from_bits(reply.measured as u16),
            allocated: [0; 2],
            collectives: Collectives::default(),
            mpi_rows: RecentAnnotations::default(),
        })
    }

    /// Runs the clock on from the engine's time. Call it just before the slot becomes the thread's.
    pub fn start_clock(&mut self) {
        self.kernel.clock = Clock::new(self.kernel.clock.source(), self.engine().now_ns());
        self.observers.set_origin(self.kernel.clock.origin_ns());
        self.thread_entry().started_ns.store(self.monotonic_ns(), Relaxed);
    }

    #[inline(always)]
    pub fn engine(&self) -> &Engine<ArenaMemory> {
        self.driver.engine()
    }

    #[inline(always)]
    pub fn engine_mut(&mut self) -> &mut Engine<ArenaMemory> {
        self.driver.engine_mut()
    }

    pub fn thread_entry(&self) -> &'static ThreadEntry {
        self.engine().backing().thread_entry()
    }

    #[inline(always)]
    pub fn path(&self) -> Path {
        self.path
    }

    /// Call whenever the controls may have changed.
    pub fn choose_path(&mut self) {
        let is_slow = self.observers.make_calls()
            || self.policy.prints()
            || !self.is_recording()
            || timer_groups::is_any_disabled()
            || self.is_reset_due();
        self.path = match (is_slow, self.observers.traces()) {
            (true, _) => Path::Slow,
            (false, true) => Path::Traced,
            (false, false) => Path::Fast,
        };
    }

    /// Neither paused nor switched off.
    pub fn is_recording(&self) -> bool {
        controls::is_enabled() && !self.engine().is_paused()
    }

    pub(super) fn is_reset_due(&self) -> bool {
        self.thread_entry().resets.load(Relaxed) != controls::resets()
    }

    /// False while a vfork child runs in the thread's memory, or the clock is forbidden.
    #[inline(always)]
    pub(super) fn may_record(&self) -> bool {
        self.kernel.slot.flags.get().is_empty()
    }

    /// Where system calls are not traced, the eBPF side learns that a vfork has returned only from
    /// this question.
    #[cold]
    #[inline(never)]
    pub(super) fn may_record_after_refresh(&self) -> bool {
        let flags = self.kernel.slot.flags.get();
        if flags.contains(SlotFlags::NEEDS_REFRESH) && !process::is_sandboxed() {
            sys::mark(Op::Refresh, 0);
        }
        self.may_record()
    }

    /// The last boundary, on a clock that all threads share.
    pub fn monotonic_ns(&self) -> u64 {
        self.kernel.clock.origin_ns().wrapping_add(self.engine().now_ns())
    }

    /// The kernel's counters as of the last boundary.
    pub fn kernel_totals(&self) -> Vec<(Key, Reading)> {
        let counters = self.kernel.slot.counters().iter().enumerate();
        counters
            .filter_map(|(index, counter)| {
                Some((counter.key(), self.engine().seen_counter(index)?))
            })
            .collect()
    }

    /// The groups that are being measured. The slot of a killed daemon just stands still, so this
    /// makes a system call and looks for it. Call it as own work.
    pub fn measured(&self) -> GroupSet {
        let generation = &self.kernel.slot.generation;
        let before = generation.get();
        if self.measured != GroupSet::NONE && !process::is_sandboxed() {
            if self.measured.contains(Group::Syscall) {
                // SAFETY: it takes no arguments.
                unsafe { sys::call(libc::SYS_getpid, []) };
            } else {
                sys::mark(Op::Refresh, 0);
            }
        }
        if generation.get() == before { GroupSet::NONE } else { self.measured }
    }
}
