//! Parallel constructs. Each thread of the team runs the body as a region, and then waits for the
//! others as a callee of that.
//!
//! The runtime's own last barrier cannot be timed, since a worker goes from there to sleep until the
//! next construct. So the team meets just before it. A real barrier would add a system call to every
//! construct with GCC's runtime, so threads first spin briefly on a counter.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ktau_core::os::tool_interface::Region;
use ktau_preload::arch::{Frame, call_with};
use ktau_preload::{Next, Recorder};

use crate::construct::{self, PARALLEL};
use crate::{task, thread, wait};

/// Some microseconds. After that the runtime's barrier takes over, with the user's wait policy.
const SPINS: u32 = 256;
/// Above the count of arrivals: all threads are to call the runtime's barrier. It is set only while
/// some thread has yet to arrive, so all see it or none does.
const USE_BARRIER: u32 = 1 << 31;

const CANCELLATION: &str = "OpenMP: with OMP_CANCELLATION set, the wait at the end of a parallel \
    construct is not measured";

pub struct Fork {
    pub next: Next,
    pub arguments: usize,
}

#[repr(C, align(64))]
struct Team {
    /// `GOMP_parallel_reductions` reads the first word of the body's data.
    reductions: usize,
    body: usize,
    /// The call that made the team, which returns only when all its threads are done.
    fork: Frame,
    data: usize,
    recorder: Recorder,
    region: Region,
    arrivals: AtomicU32,
    meets: bool,
}

impl Team {
    fn new(fork: Frame, body: usize, data: usize, recorder: Recorder, region: Region) -> Self {
        let (arrivals, meets) = (AtomicU32::new(0), !may_be_cancelled(recorder, body));
        Self { reductions: 0, body, fork, data, recorder, region, arrivals, meets }
    }

    #[inline]
    fn run(&self, size: u32, body: impl FnOnce(), barrier: impl FnOnce()) {
        let _running = self.recorder.run(self.region);
        thread::in_body(self.body, || {
            body();
            // Only the runtime's barrier runs the tasks that are left.
            let has_tasks = task::any();
            if !self.meets || size <= 1 && !has_tasks {
                return;
            }
            if has_tasks {
                self.arrivals.fetch_or(USE_BARRIER, Relaxed);
            }
            let state = self.arrivals.fetch_add(1, Relaxed) + 1;
            wait::during(&wait::BARRIER, |_| {
                if !self.all_arrive_soon(state, size) {
                    barrier();
                }
            });
        });
    }

    /// It orders no memory: the runtime's last barrier follows in either case.
    #[inline]
    fn all_arrive_soon(&self, mut state: u32, size: u32) -> bool {
        for _ in 0..SPINS {
            if state >= size {
                return state == size;
            }
            std::hint::spin_loop();
            state = self.arrivals.load(Relaxed);
        }
        let give_up = |state| (state != size).then_some(state | USE_BARRIER);
        self.arrivals.fetch_update(Relaxed, Relaxed, give_up).is_err()
    }
}

/// Threads leave a cancelled construct by barriers of their own, which one more could hang.
#[inline]
fn may_be_cancelled(recorder: Recorder, caller: usize) -> bool {
    static ASK: Next = Next::new(c"omp_get_cancellation");
    static ANSWER: OnceLock<bool> = OnceLock::new();
    ANSWER.get().copied().unwrap_or_else(|| {
        // SAFETY: it takes no arguments.
        let is_on = unsafe { call_with(ASK.get(caller), []) } as i32 != 0;
        if is_on {
            recorder.warn(CANCELLATION);
        }
        *ANSWER.get_or_init(|| is_on)
    })
}

/// `GOMP_parallel` and its like, whose first arguments are the body and its data.
pub unsafe extern "C-unwind" fn of_gcc(fork: &'static Fork, frame: Frame) -> usize {
    // SAFETY: the runtime's contract.
    unsafe { fork_gcc(fork, frame, 0) }
}

pub unsafe extern "C-unwind" fn of_gcc_with_reductions(fork: &'static Fork, frame: Frame) -> usize {
    // SAFETY: the runtime's contract, by which the data begins with this pointer.
    unsafe { fork_gcc(fork, frame, *(frame.argument(1) as *const usize)) }
}

unsafe fn fork_gcc(fork: &'static Fork, frame: Frame, reductions: usize) -> usize {
    unsafe extern "C-unwind" fn in_thread(team: &Team) {
        static SIZE: Next = Next::new(c"omp_get_num_threads");
        static BARRIER: Next = Next::new(c"GOMP_barrier");
        // SAFETY: the body takes its data, and the other two nothing.
        unsafe {
            team.run(
                call_with(SIZE.get(team.body), []) as u32,
                || _ = call_with(team.body, [team.data]),
                || _ = call_with(BARRIER.get(team.body), []),
            );
        }
    }
    // SAFETY: the table says how many arguments there are, and the team outlasts the call.
    unsafe {
        let mut arguments = frame.arguments(fork.arguments);
        let [body, data, ..] = arguments.words;
        let team = Recorder::get().and_then(|recorder| {
            let region = construct::of_gcc(recorder, PARALLEL, body)?;
            Some(Team { reductions, ..Team::new(frame, body, data, recorder, region) })
        });
        if let Some(team) = &team {
            arguments.words[0] = in_thread as *const () as usize;
            arguments.words[1] = std::ptr::from_ref(team) as usize;
        }
        arguments.pass_to(fork.next.get(body))
    }
}

/// `__kmpc_fork_call(location, count, body, ...)`. The body takes pointers to two numbers of its
/// thread, and then those `count` words.
pub unsafe extern "C-unwind" fn of_llvm(fork: &'static Fork, frame: Frame) -> usize {
    unsafe fn run_body(fork: Frame, numbers: [usize; 2]) {
        // SAFETY: the caller vouches for the frame.
        unsafe { fork.call_with_rest(fork.argument(2), numbers, fork.argument(1) as u32 as usize) };
    }
    unsafe extern "C-unwind" fn unrecorded(global: usize, in_team: usize, fork: Frame) {
        // SAFETY: it is the frame from below.
        unsafe { run_body(fork, [global, in_team]) }
    }
    unsafe extern "C-unwind" fn in_thread(global: *const u32, in_team: usize, team: &Team) {
        static SIZE: Next = Next::new(c"__kmpc_bound_num_threads");
        static BARRIER: Next = Next::new(c"__kmpc_barrier");
        // SAFETY: these take the location, and the barrier also the thread's global number.
        unsafe {
            team.run(
                call_with(SIZE.get(team.body), [team.data]) as u32,
                || run_body(team.fork, [global as usize, in_team]),
                || _ = call_with(BARRIER.get(team.body), [team.data, *global as usize]),
            );
        }
    }
    // SAFETY: the runtime's contract. The team and the frame outlast the call.
    unsafe {
        let [location, _, body, ..] = frame.arguments(fork.arguments).words;
        let team = Recorder::get().and_then(|recorder| {
            let region = construct::of_llvm(recorder, PARALLEL, body, (location, frame.caller()))?;
            Some(Team::new(frame, body, location, recorder, region))
        });
        let (function, argument) = match &team {
            Some(team) => (in_thread as *const () as usize, std::ptr::from_ref(team) as usize),
            None => (unrecorded as *const () as usize, std::mem::transmute::<Frame, usize>(frame)),
        };
        call_with(fork.next.get(body), [location, 1, function, argument])
    }
}
