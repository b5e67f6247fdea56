//! Tasks. Threads run them while they wait at barriers, and that is work.
//!
//! The runtimes copy a task's data in ways of their own, so nothing can be added to that. Each task's
//! function is instead replaced by a numbered one, whose number leads back to it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ktau_core::os::tool_interface::Region;
use ktau_preload::arch::{Frame, NUMBERED_FUNCTIONS, call_with};
use ktau_preload::{AddressMap, Next, Recorder, numbered_functions};

use crate::construct::{self, TASK};
use crate::thread;

const TOO_MANY: &str = "OpenMP: the program has too many task constructs, and the time of the later \
    ones counts as waiting wherever they ran";

pub struct Creation {
    pub next: Next,
    pub arguments: usize,
}

static BODIES: [OnceLock<(usize, Recorder, Region)>; NUMBERED_FUNCTIONS] =
    [const { OnceLock::new() }; _];
static USED: AtomicUsize = AtomicUsize::new(0);

numbered_functions!(numbered, run);

/// Whether the process has ever made one.
#[inline]
pub fn any() -> bool {
    USED.load(Relaxed) > 0
}

/// `GOMP_task` and its like, whose first argument is the body.
pub unsafe extern "C-unwind" fn of_gcc(creation: &'static Creation, frame: Frame) -> usize {
    // SAFETY: the table says how many there are.
    unsafe {
        let mut arguments = frame.arguments(creation.arguments);
        let body = arguments.words[0];
        arguments.words[0] = recorded(body, |recorder| construct::of_gcc(recorder, TASK, body));
        arguments.pass_to(creation.next.get(body))
    }
}

/// `__kmpc_omp_task_alloc`, whose first argument is the location and whose sixth is the body.
pub unsafe extern "C-unwind" fn of_llvm(creation: &'static Creation, frame: Frame) -> usize {
    // SAFETY: the table says how many there are.
    unsafe {
        let mut arguments = frame.arguments(creation.arguments);
        let (body, place) = (arguments.words[5], (arguments.words[0], frame.caller()));
        if body != 0 {
            arguments.words[5] = recorded(body, |it| construct::of_llvm(it, TASK, body, place));
        }
        arguments.pass_to(creation.next.get(frame.caller()))
    }
}

/// A function that does what `body` does, as a region.
#[inline]
fn recorded(body: usize, region: impl FnOnce(Recorder) -> Option<Region>) -> usize {
    static KNOWN: AddressMap<usize> = AddressMap::new();
    let replace = || {
        let recorder = Recorder::get()?;
        let (region, number) = (region(recorder)?, USED.fetch_add(1, Relaxed));
        let Some(place) = BODIES.get(number) else {
            recorder.warn(TOO_MANY);
            return None;
        };
        place.set((body, recorder, region)).ok().map(|()| numbered(number))
    };
    KNOWN.get((body, 0)).unwrap_or_else(|| KNOWN.insert((body, 0), replace().unwrap_or(body)))
}

unsafe extern "C-unwind" fn run(first: usize, second: usize, number: u32) -> usize {
    // SANITY: a numbered function is given out only once its body is known.
    let Some(&(body, recorder, region)) = BODIES[number as usize].get() else { unreachable!() };
    let _running = recorder.run(region);
    // SAFETY: the runtime has passed what the body takes, which is one or two words.
    thread::in_body(body, || unsafe { call_with(body, [first, second]) })
}
