//! Barriers, locks and the like.

use ktau_core::engine::site::flag::OPENMP_WAIT;
use ktau_preload::arch::Frame;
use ktau_preload::{NamedRegion, Next, Recorder, loaded};

use crate::thread::{self, Thread};

pub static BARRIER: NamedRegion = NamedRegion::new("omp barrier", OPENMP_WAIT);
pub static REDUCTION: NamedRegion = NamedRegion::new("omp reduction", OPENMP_WAIT);
pub static CRITICAL: NamedRegion = NamedRegion::new("omp critical", OPENMP_WAIT);
pub static ATOMIC: NamedRegion = NamedRegion::new("omp atomic", OPENMP_WAIT);
pub static ORDERED: NamedRegion = NamedRegion::new("omp ordered", OPENMP_WAIT);
pub static TASKWAIT: NamedRegion = NamedRegion::new("omp taskwait", OPENMP_WAIT);
pub static LOCK: NamedRegion = NamedRegion::new("omp lock", OPENMP_WAIT);

pub struct Wait {
    pub next: Next,
    pub arguments: usize,
    pub region: &'static NamedRegion,
}

pub unsafe extern "C-unwind" fn wrap(wait: &'static Wait, frame: Frame) -> usize {
    during(wait.region, |body| {
        let is_tail_call = body != 0 && loaded::is_own(frame.caller());
        let real = wait.next.get(if is_tail_call { body } else { frame.caller() });
        // SAFETY: the table says how many there are.
        unsafe { frame.arguments(wait.arguments).pass_to(real) }
    })
}

/// Records `work`, which gets the [body](Thread::body), as a wait.
#[inline]
pub fn during<T>(region: &NamedRegion, work: impl FnOnce(usize) -> T) -> T {
    thread::with(
        |thread| Thread { is_waiting: true, ..thread },
        |before| {
            let recorder = Recorder::get().filter(|_| !before.is_waiting);
            let _running = recorder.and_then(|it| Some(it.run(region.get(it)?)));
            work(before.body)
        },
    )
}
