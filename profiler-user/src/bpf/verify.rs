//! Has the kernel verify the programs side by side. One after another, that is most of ktaud's start.

use std::num::NonZero;
use std::sync::Mutex;

use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf};

/// More gain nothing, since the longest program is a fifth of the work.
const MOST_THREADS: usize = 4;

/// Loads a program, unless it is loaded. A tracepoint's has the name of that tracepoint.
pub(super) fn load(name: &str, program: &mut Program, btf: &Btf) -> Result<(), ProgramError> {
    match program {
        _ if program.fd().is_ok() => Ok(()),
        Program::BtfTracePoint(program) => program.load(name, btf),
        Program::RawTracePoint(program) => program.load(),
        Program::PerfEvent(program) => program.load(),
        Program::Iter(program) => program.load("task", btf),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

/// Loads the programs of these names, in about that order. One that fails is left to its user, who
/// tries again and knows what the failure means.
pub(super) fn load_ahead(programs: &mut Ebpf, btf: &Btf, names: &[&str]) {
    let place = |name: &str| names.iter().position(|&it| it == name);
    let mut waiting = Vec::from_iter(programs.programs_mut().filter(|it| place(it.0).is_some()));
    waiting.sort_by_key(|&(name, _)| place(name));
    let waiting = Mutex::new(waiting.into_iter());
    let work = || {
        while let Some((name, program)) = waiting.lock().ok().and_then(|mut it| it.next()) {
            let _ = load(name, program, btf);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // Without a thread, this one does more.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
