//! Drives one thread's engine from its clock and its slot.

use std::hint::cold_path;

use ktau_common::protocol::Op;
use ktau_common::slot::{Reading, Slot};
use ktau_core::clock::{Clock, Source};
use ktau_core::engine::{Engine, Loss, SeenCells, Site, Stop};
use ktau_core::{GroupSet, Key};

use crate::diversion::Diversion;
use crate::memory::Memory;
use crate::observed::Observers;
use crate::policy::Policy;
use crate::{process, sys};

/// Under an interrupt storm, what is left over goes to the next boundary.
const MAX_ATTEMPTS: u32 = 16;

pub struct Recorder {
    pub engine: Engine<Memory>,
    kernel: KernelReader,
    pub diversion: Diversion,
    pub policy: Policy,
    pub observers: Observers,
}

/// Reads the clock and the kernel's counters as of one instant.
struct KernelReader {
    slot: &'static Slot,
    /// The generation whose changes have been charged, and each cell as it was then.
    seen: u64,
    cells_seen: SeenCells,
    clock: Clock,
}

impl Recorder {
    pub fn new(memory: Memory, source: Source, slowest: u32) -> Option<Self> {
        let slot = memory.slot();
        let mut engine = Engine::new(memory, slowest)?;
        let cells_seen = engine.reserve_cells()?;
        Some(Self {
            engine,
            kernel: KernelReader { slot, seen: 0, cells_seen, clock: Clock::new(source, 0) },
            diversion: Diversion::default(),
            policy: Policy::default(),
            observers: Observers::default(),
        })
    }

    /// Forgets the counters of a parent process, and runs the clock on from the engine's time.
    /// The slot must be empty, and this thread's.
    pub fn start(&mut self, source: Source) {
        self.engine.forget_cells(self.kernel.cells_seen);
        self.kernel.clock = Clock::new(source, self.engine.now_ns());
    }

    /// Enters the call with this key, if it is the expected one and the kernel has been quiet.
    #[inline(always)]
    pub fn try_enter(&mut self, key: u64) -> Option<()> {
        let call = self.engine.expects(key)?;
        self.engine.advance(self.kernel.quiet_now_ns()?);
        self.engine.enter_expected(call);
        Some(())
    }

    /// Leaves the innermost call, if it has this key and the kernel has been quiet.
    #[inline(always)]
    pub fn try_leave(&mut self, key: u64) -> Option<()> {
        let call = self.engine.ending(key)?;
        self.engine.advance(self.kernel.quiet_now_ns()?);
        self.engine.try_end(call).then_some(())
    }

    /// Charges everything up to now to the innermost call. False if this is no time to record.
    /// All of it is inline, since just after a system call every further jump is dear.
    #[inline(always)]
    pub fn reach_boundary(&mut self) -> bool {
        if let Some(now_ns) = self.kernel.quiet_now_ns() {
            self.engine.advance(now_ns);
        } else if self.kernel.slot.flags.get() != 0 {
            return false;
        } else if !self.diversion.is_parked() {
            self.catch_up();
        }
        true
    }

    #[inline(always)]
    pub fn catch_up(&mut self) {
        self.kernel.catch_up(&mut self.engine);
        if self.engine.needs_tidying() {
            self.own_work(|_| {});
        }
    }

    /// The generation whose changes have been charged.
    pub fn seen(&self) -> u64 {
        self.kernel.seen
    }

    /// When the engine's time was 0, on `CLOCK_MONOTONIC`.
    pub fn origin_ns(&self) -> u64 {
        self.kernel.clock.origin_ns()
    }

    /// Like [`Recorder::catch_up`], for a thread whose clock is stopped.
    pub fn catch_up_paused(&mut self) {
        self.engine.as_paused(|engine| self.kernel.catch_up(engine));
        if self.engine.needs_tidying() {
            self.own_work(|_| {});
        }
    }

    /// The last boundary, on a clock that all threads share.
    pub fn monotonic_ns(&self) -> u64 {
        self.origin_ns().wrapping_add(self.engine.now_ns())
    }

    /// The kernel's counters as of the last boundary.
    pub fn kernel_totals(&self) -> Vec<(Key, Reading)> {
        let cells = self.kernel.slot.cells().iter().enumerate();
        let seen = self.kernel.cells_seen;
        cells
            .filter_map(|(index, cell)| Some((cell.key(), self.engine.seen_cell(seen, index)?)))
            .collect()
    }

    /// The groups that are being measured. The slot of a killed daemon just stands still, so this
    /// makes a system call and looks for it. Call it as own work.
    pub fn measured(&self) -> GroupSet {
        let (generation, measured) = (&self.kernel.slot.generation, self.policy.measured);
        let before = generation.get();
        if measured != GroupSet::NONE && !process::is_sandboxed() {
            // SAFETY: it takes no arguments.
            unsafe { sys::call(libc::SYS_getpid, []) };
        }
        if generation.get() == before { GroupSet::NONE } else { measured }
    }

    pub fn replace_seen(&mut self, generation: u64) -> u64 {
        std::mem::replace(&mut self.kernel.seen, generation)
    }

    #[inline(always)]
    pub fn enter(&mut self, site: &Site) {
        if !self.engine.try_enter(site.key) {
            self.enter_slowly(site, None);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, key: u64) {
        if !self.engine.try_leave(key) {
            self.leave_slowly(Stop::Key(key));
        }
    }

    /// Counts and explains a call with a bad argument.
    pub fn refuse(&mut self, name: &[u8], why: &str) {
        self.own_work(|engine| {
            engine.count(Loss::BadInput);
            engine.warn(name, why);
        });
    }

    /// Does `work` just after a boundary, and charges it and its kernel events to no function.
    #[cold]
    #[inline(never)]
    pub fn own_work<T>(&mut self, work: impl FnOnce(&mut Engine<Memory>) -> T) -> T {
        self.caught_up(|recorder| {
            recorder.announce(Op::Detour, 1);
            let result = work(&mut recorder.engine);
            recorder.cut();
            result
        })
    }

    #[inline(never)]
    fn cut(&mut self) {
        self.leave_mark(false);
        for _ in 0..MAX_ATTEMPTS {
            self.engine.tidy();
            self.read_counters();
            self.engine.as_own_work(|engine| self.kernel.catch_up(engine));
            if !self.engine.needs_tidying() {
                break;
            }
        }
        self.leave_mark(true);
    }
}

impl KernelReader {
    /// The time, if there is nothing else to charge.
    #[inline(always)]
    fn quiet_now_ns(&self) -> Option<u64> {
        // The first test keeps a thread that has lost its clock from reading it.
        if self.slot.generation.get() == self.seen
            && let Some(now_ns) = self.clock.try_now_ns()
            && self.slot.generation.get() == self.seen
        {
            return Some(now_ns);
        }
        cold_path();
        None
    }

    #[inline(always)]
    fn catch_up(&mut self, engine: &mut Engine<Memory>) {
        let mut attempts = 0;
        loop {
            let generation = self.slot.generation.get();
            self.slot.visit_changes(self.seen, generation, |index, cell| {
                engine.charge_cell(self.cells_seen, index, cell);
            });
            self.seen = generation;
            let now_ns = self.clock.now_ns();
            attempts += 1;
            if self.slot.generation.get() == generation || attempts == MAX_ATTEMPTS {
                return engine.advance(now_ns);
            }
        }
    }
}
