//! A thread's way from its first region to its end, through forks and changes of daemon.
//!
//! The fast path makes one comparison: the thread's gate against the beacon. The gate holds the
//! ticket that the thread records under, so it differs after a fork, a detach or a new attach. While
//! the library runs, the gate holds the stack pointer instead, which keeps a signal handler or an
//! allocator from coming in a second time.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};

use ktau_common::protocol::{Op, Ticket};
use ktau_common::task::option;
use ktau_core::arch;
use ktau_core::clock::Source;
use ktau_core::engine::{self, Loss};

use crate::beacon::{self, BEACON};
use crate::memory::{self, Memory, Registration};
use crate::recorder::Recorder;
use crate::sys::{self, SignalsBlocked};
use crate::{collection, control, enrol, local, process, settings};

/// With a stack pointer: the library is running on this thread.
const BUSY: u64 = 1 << 63;
/// The thread has no recorder for any ticket.
const CLOSED: u64 = 1 << 62;
/// The library is in code that may call the allocator, whose regions are not the program's.
const MUTED: u64 = BUSY | CLOSED;
/// A signal frame puts a handler at least this far below the code that it interrupted.
const SIGNAL_FRAME_BYTES: u64 = 512;
/// POSIX calls destructors in up to this many rounds. Waiting for the last lets the others record.
const DESTRUCTOR_ROUNDS: usize = 4;

struct State {
    gate: Cell<u64>,
    recorder: UnsafeCell<Option<ManuallyDrop<Recorder>>>,
    /// What the recorder was made for.
    enrolment: Cell<Option<Enrolment>>,
    /// The ticket under which this thread could not enrol.
    refused: Cell<Ticket>,
    /// A copy of the recorder's memory, during a fork that hands it on.
    bequest: Cell<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Enrolment {
    ticket: Ticket,
    lineage: u32,
    registration: &'static Registration,
    bequeaths: bool,
    /// Bits of [`option`].
    options: u32,
}

thread_local! {
    // It has no destructor, so it is there for as long as the thread runs any code.
    static STATE: State = const {
        State {
            gate: Cell::new(CLOSED),
            recorder: UnsafeCell::new(None),
            enrolment: Cell::new(None),
            refused: Cell::new(Ticket::FRESH),
            bequest: Cell::new((0, 0)),
        }
    };
}

/// The `pthread_key_t` whose destructor ends a thread's recording, plus one.
static EXIT_KEY: AtomicU32 = AtomicU32::new(0);

/// Charges everything up to now and then runs `work`, if this thread is recording.
#[inline(always)]
pub fn at_boundary<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if cfg!(feature = "disabled") {
        return None;
    }
    let state = State::get();
    let mut ticket = beacon::ticket();
    if state.gate.get() != ticket.0 {
        ticket = state.open_gate()?;
    }
    state.inside(ticket, |recorder| recorder.reach_boundary().then(|| work(recorder)))
}

/// Tries one of the recorder's `try_` steps. If that declines, the caller goes on with
/// [`at_boundary`], out of line, so that the usual start or stop calls nothing.
#[inline(always)]
pub fn quickly(step: impl FnOnce(&mut Recorder) -> Option<()>) -> bool {
    let (state, ticket) = (State::get(), beacon::ticket());
    !cfg!(feature = "disabled")
        && state.gate.get() == ticket.0
        && state.inside(ticket, step).is_some()
}

/// Runs `work`, which may allocate, as ktau's own work, if this thread is recording.
pub fn unrecorded<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let muted = |recorder: &mut Recorder| {
        let state = State::get();
        let gate = state.gate.get();
        let result = state.muted(|| work(recorder));
        state.gate.set(gate);
        recorder.own_work(|_| {});
        result
    };
    at_boundary(|recorder| recorder.caught_up(muted))
}

/// Like [`unrecorded`], and runs `work` even if this thread is not recording.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let mut work = Some(work);
    let done = unrecorded(|_| work.take().map(|work| work())).flatten();
    match (done, work) {
        (Some(result), _) => result,
        (None, Some(work)) if State::get().gate.get() & BUSY == 0 => State::get().muted(work),
        (None, Some(work)) => sys::keeping_errno(work),
        // SANITY: the work is taken only to be run, which gives a result.
        (None, None) => unreachable!(),
    }
}

impl State {
    #[inline(always)]
    fn get<'a>() -> &'a Self {
        // SAFETY: the state outlives all code on this thread, and is not `Sync`.
        STATE.with(|state| unsafe { &*std::ptr::from_ref(state) })
    }

    /// Goes through a gate that is open for `ticket`.
    #[inline(always)]
    fn inside<T>(
        &self,
        ticket: Ticket,
        work: impl FnOnce(&mut Recorder) -> Option<T>,
    ) -> Option<T> {
        self.gate.set(BUSY | arch::stack_pointer());
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the gate keeps everybody else out.
        let result = match unsafe { &mut *self.recorder.get() } {
            Some(recorder) => work(recorder),
            None => None,
        };
        compiler_fence(Ordering::SeqCst);
        self.gate.set(ticket.0);
        result
    }

    /// The ticket to record under, once the thread has a recorder for it.
    #[cold]
    #[inline(never)]
    fn open_gate(&self) -> Option<Ticket> {
        let was_busy = self.gate.get() & BUSY != 0;
        if was_busy && !self.was_abandoned() {
            self.count_reentry();
            return None;
        }
        let ticket = beacon::ticket();
        if ticket == Ticket::DORMANT || ticket != Ticket::FRESH && ticket == self.refused.get() {
            return None;
        }
        self.muted(|| {
            settings::get();
            let ticket = process::settled_ticket();
            // A change of controls gives the ticket another form, as a fork does.
            let is_enrolled = self.enrolment.get().is_some_and(|enrolment| {
                (enrolment.ticket.token(), enrolment.ticket.pid(), enrolment.lineage)
                    == (ticket.token(), ticket.pid(), process::lineage())
            });
            (is_enrolled || ticket != Ticket::DORMANT && self.enrol(ticket)).then(|| {
                // SAFETY: the gate keeps everybody else out.
                if let Some(recorder) = unsafe { &mut *self.recorder.get() } {
                    if was_busy && is_enrolled {
                        recorder.recover();
                    }
                    recorder.notice(ticket);
                }
                ticket
            })
        })
    }

    fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        self.gate.set(MUTED);
        compiler_fence(Ordering::SeqCst);
        let result = sys::keeping_errno(work);
        compiler_fence(Ordering::SeqCst);
        self.gate.set(CLOSED);
        result
    }

    /// Whether a signal handler that interrupted the library has jumped away for good.
    fn was_abandoned(&self) -> bool {
        let gate = self.gate.get();
        gate != MUTED
            && arch::stack_pointer() + SIGNAL_FRAME_BYTES > gate & !BUSY
            && !process::is_sandboxed()
            && !sys::is_on_alternate_stack()
    }

    fn count_reentry(&self) {
        if self.gate.get() != MUTED
            && let Some(enrolment) = self.enrolment.get()
        {
            // SAFETY: the arena moves only while signals are blocked.
            unsafe { engine::count_interrupting(enrolment.registration.arena(), Loss::Reentered) };
        }
    }

    /// Replaces the recorder, if any, by one for `ticket`.
    fn enrol(&self, ticket: Ticket) -> bool {
        if process::is_sandboxed() {
            self.refused.set(ticket);
            return false;
        }
        let mut blocked = SignalsBlocked::for_own_work(0);
        if !process::arm(ticket) {
            return false;
        }
        let previous = self.take_recorder();
        let is_child = previous.as_ref().is_some_and(|(_, was)| was.lineage != process::lineage());
        let parent =
            previous.as_ref().filter(|(_, was)| is_child && was.ticket.token() == ticket.token());
        let made = self.make_recorder(ticket, parent.map(|(recorder, _)| &**recorder));
        match previous {
            // SAFETY: only this thread came through the fork, and it has let go of its recorder.
            Some(_) if is_child => unsafe { memory::release_inherited() },
            Some((recorder, enrolment)) => release(&recorder, enrolment),
            None => {}
        }
        let Some((mut recorder, enrolment, source)) = made else {
            self.refused.set(ticket);
            return false;
        };
        watch_for_exit(1);
        recorder.start(source);
        blocked.last_word = (Op::End, 1);
        drop(blocked);
        recorder.observe(enrolment.options);
        // SAFETY: the gate keeps everybody else out.
        unsafe { *self.recorder.get() = Some(ManuallyDrop::new(recorder)) };
        self.enrolment.set(Some(enrolment));
        true
    }

    fn make_recorder(
        &self,
        ticket: Ticket,
        parent: Option<&Recorder>,
    ) -> Option<(Recorder, Enrolment, Source)> {
        let (memory, welcome) = if !ticket.is_from_daemon() {
            local::welcome(Memory::new(None))?
        } else if enrol::is_heard(ticket) {
            enrol::request(ticket)?
        } else {
            return None;
        };
        let enrolment = Enrolment {
            ticket,
            lineage: process::lineage(),
            registration: memory.registration(),
            bequeaths: welcome.options & option::INCLUDE != 0,
            options: welcome.options,
        };
        let source = Source::from_number(welcome.clock);
        let mut recorder = Recorder::new(memory, source, welcome.slowest)?;
        if let Some(parent) = parent {
            match self.bequest.get() {
                (0, _) => recorder.engine.restart_calls_of(&parent.engine),
                (address, len) => {
                    // SAFETY: `before_fork` mapped and filled it, and it is unmapped after this.
                    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, len) };
                    recorder.engine.continue_from(&parent.engine.frozen(bytes))
                }
            };
        }
        recorder.adopt_policy(&welcome);
        Some((recorder, enrolment, source))
    }

    fn take_recorder(&self) -> Option<(ManuallyDrop<Recorder>, Enrolment)> {
        // SAFETY: the gate keeps everybody else out.
        let mut recorder = unsafe { (*self.recorder.get()).take() };
        recorder.iter_mut().for_each(|recorder| _ = recorder.unpark());
        recorder.zip(self.enrolment.take())
    }

    fn drop_bequest(&self) {
        let (address, len) = self.bequest.take();
        // SAFETY: `before_fork` mapped it, and nothing refers to it.
        unsafe { sys::unmap(address, len) };
    }
}

/// Call with signals blocked.
fn release(recorder: &Recorder, enrolment: Enrolment) {
    let _collecting = BEACON.collecting.lock();
    collection::retire(enrolment.registration, enrolment.ticket);
    let _locked = BEACON.mapping.lock();
    // SAFETY: the recorder has been taken from its thread, and the lock is held.
    unsafe { recorder.engine.backing().release() };
}

fn watch_for_exit(round: usize) {
    if let Some(key) = EXIT_KEY.load(Ordering::Acquire).checked_sub(1) {
        // SAFETY: the key exists, and the value is only a number.
        unsafe { libc::pthread_setspecific(key, round as *const c_void) };
    }
}

/// The daemon closes the open calls when the thread is gone. This only gives its memory back.
extern "C" fn on_thread_exit(round: *mut c_void) {
    let state = State::get();
    if (round as usize) < DESTRUCTOR_ROUNDS {
        return watch_for_exit(round as usize + 1);
    }
    if control::resets() > 0 && state.enrolment.get().is_some() {
        // Its last chance to obey a reset.
        at_boundary(|recorder| recorder.caught_up(|_| {}));
    }
    state.muted(|| {
        state.refused.set(beacon::ticket());
        if let Some((recorder, enrolment)) = state.take_recorder()
            && enrolment.lineage == process::lineage()
            && BEACON.pid.load(Ordering::Relaxed) != 0
            && !process::is_sandboxed()
        {
            let _blocked = SignalsBlocked::for_own_work(0);
            release(&recorder, enrolment);
        }
    });
}

extern "C" fn before_fork() {
    process::before_fork();
    let state = State::get();
    if state.enrolment.get().is_some_and(|enrolment| enrolment.bequeaths)
        && !process::is_sandboxed()
    {
        // The parent runs on after the fork, so the child could not copy shared memory in time.
        at_boundary(|recorder| {
            recorder.own_work(|engine| {
                let bytes = engine.bytes();
                // SAFETY: the kernel chooses the place, and the copy fills exactly the new mapping.
                unsafe {
                    if let Some(address) =
                        sys::map(0, bytes.len(), libc::PROT_READ | libc::PROT_WRITE, None)
                    {
                        (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                        state.bequest.set((address, bytes.len()));
                    }
                }
            });
        });
    }
}

extern "C" fn after_fork_in_parent() {
    let state = State::get();
    if state.bequest.get().0 != 0 {
        at_boundary(|recorder| recorder.own_work(|_| state.drop_bequest()));
    }
}

/// Enrols at once, so that the open calls are the child's even if it reaches no boundary, and so
/// that a seccomp filter of the child's is not announced in its parent's home slot.
extern "C" fn after_fork_in_child() {
    let state = State::get();
    if !process::is_armed() {
        return;
    }
    process::in_child();
    // A signal handler has forked in the middle of the library, which must find its memory again.
    if state.gate.get() & BUSY != 0 {
        return;
    }
    let was_recording = state.enrolment.get().is_some();
    if was_recording || process::home(state.muted(process::settled_ticket)).is_some() {
        state.open_gate();
    }
    if !process::is_sandboxed()
        && (!was_recording || state.bequest.get().0 != 0)
        && !beacon::is_dormant()
    {
        let _blocked = SignalsBlocked::for_own_work(0);
        state.drop_bequest();
        // SAFETY: this is the only thread, and it has no recorder of its parent's.
        unsafe { memory::release_inherited() };
    }
}

pub extern "C" fn on_load() {
    let mut key = 0;
    // SAFETY: the handlers are in this library. libc forgets the fork handlers if it is unloaded,
    // and `on_unload` deletes the key.
    sys::keeping_errno(|| unsafe {
        if libc::pthread_key_create(&raw mut key, Some(on_thread_exit)) == 0 {
            EXIT_KEY.store(key + 1, Ordering::Release);
        }
        libc::pthread_atfork(
            Some(before_fork),
            Some(after_fork_in_parent),
            Some(after_fork_in_child),
        );
    });
    // Enrolling now gives the process its home slot before it can install a seccomp filter.
    at_boundary(|_| {});
}

pub extern "C" fn on_unload() {
    if let Some(key) = EXIT_KEY.swap(0, Ordering::AcqRel).checked_sub(1) {
        // SAFETY: `on_load` made the key.
        unsafe { libc::pthread_key_delete(key) };
    }
    if beacon::ticket().token() == Ticket::LOCAL.token() {
        State::get().muted(local::write);
    }
}
