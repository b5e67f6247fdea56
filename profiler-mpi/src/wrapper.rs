//! What every wrapped call goes through.

use std::cell::Cell;

use ktau_core::os::tool_interface::Direction;
use ktau_preload::arch::Frame;
use ktau_preload::{NamedRegion, Next, Recorder};

use crate::abi::Abi;
use crate::call::Call;
use crate::peers::{self, Owner};
use crate::signature::{Action, Signature};
use crate::{collective, completion, transfer};

const UNKNOWN_ABI: &str = "MPI: this implementation has the ABI of neither Open MPI nor MPICH, so \
    its calls are timed, but messages and collectives are not measured";

pub struct Function {
    pub region: NamedRegion,
    pub signature: Signature,
    /// Each name leads to its own, so that another tool between the two goes on working.
    pub next: Next,
    pub next_profiling: Next,
}

/// A blocking collective's name in Fortran.
pub struct FortranName {
    pub function: &'static Function,
    pub next: Next,
}

#[derive(Clone, Copy)]
struct Thread {
    is_in_call: bool,
    /// Where the program has called a Fortran binding that has yet to call C, or 0.
    fortran_caller: usize,
}

thread_local! {
    static THREAD: Cell<Thread> =
        const { Cell::new(Thread { is_in_call: false, fortran_caller: 0 }) };
}

/// Puts back what it has replaced, even if an error handler throws.
struct Replaced<'a>(&'a Cell<Thread>, Thread);

impl Drop for Replaced<'_> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// `MPI_X`.
pub unsafe extern "C-unwind" fn standard(function: &'static Function, frame: Frame) -> usize {
    // SAFETY: the program vouches for its arguments.
    THREAD
        .with(|thread| unsafe { wrap(function, frame, function.next.get(frame.caller()), thread) })
}

/// `PMPI_X`. Within another call, it comes from the implementation or from another tool.
pub unsafe extern "C-unwind" fn profiling(function: &'static Function, frame: Frame) -> usize {
    let real = function.next_profiling.get(frame.caller());
    // SAFETY: the program vouches for its arguments.
    THREAD.with(|thread| unsafe {
        if !thread.get().is_in_call {
            return wrap(function, frame, real, thread);
        }
        freed(&function.signature, frame).into_iter().for_each(peers::forget);
        frame.arguments(function.signature.arguments).pass_to(real)
    })
}

/// Only notes the caller, which the C function could not tell from the binding.
pub unsafe extern "C-unwind" fn fortran(name: &'static FortranName, frame: Frame) -> usize {
    let fortran_caller = frame.caller();
    THREAD.with(|thread| {
        let _replaced = Replaced(thread, thread.replace(Thread { fortran_caller, ..thread.get() }));
        // SAFETY: it has the arguments of C, none of which is a string, and then `ierror`.
        unsafe {
            frame
                .arguments(name.function.signature.arguments + 1)
                .pass_to(name.next.get(fortran_caller))
        }
    })
}

/// The communicator or window that the call is about to free.
unsafe fn freed(signature: &Signature, frame: Frame) -> Option<Owner> {
    let abi = Abi::get().filter(|_| signature.action == Action::Free)?;
    // SAFETY: the only argument of these points to the handle.
    let handle = unsafe { abi.handle_at(Some(frame.argument(0)).filter(|&it| it != 0)?, 0) };
    Some(if signature.win.is_some() { Owner::Win(handle) } else { Owner::Comm(handle) })
}

unsafe fn wrap(
    function: &'static Function,
    frame: Frame,
    real: usize,
    thread: &Cell<Thread>,
) -> usize {
    let signature = &function.signature;
    // SAFETY: the table says how many there are.
    let arguments = unsafe { frame.arguments(signature.arguments) };
    let outer = Replaced(thread, thread.replace(Thread { is_in_call: true, fortran_caller: 0 }));
    let recording = Recorder::get().and_then(|it| Some((it, function.region.get(it)?)));
    let (Some((recorder, region)), Some(abi)) = (recording, Abi::get()) else {
        let running = recording.map(|(recorder, region)| recorder.run(region));
        // SAFETY: they are the program's own arguments for this function.
        let result = unsafe { arguments.pass_to(real) };
        drop(running);
        if let (Some((recorder, _)), Action::Init, 0) = (recording, signature.action, result as i32)
        {
            learn_world(recorder);
        }
        return result;
    };
    let call = &mut Call { abi, recorder, function: region, signature, arguments, real, result: 0 };
    let _: Option<()> = match signature.action {
        Action::Wait | Action::Init => call.run().then_some(()),
        Action::Free => {
            // Before, since another thread may get the handle; and after, for attributes' callbacks.
            // SAFETY: the program vouches for its arguments.
            let owner = unsafe { freed(signature, frame) };
            owner.into_iter().for_each(peers::forget);
            call.run();
            owner.map(peers::forget)
        }
        Action::FreeRequest => completion::free(call),
        Action::Start => completion::start(call),
        Action::Complete => completion::complete(call),
        Action::Transfer => transfer::point_to_point(call),
        Action::Persist => transfer::persist(call),
        Action::MatchedProbe => transfer::matched_probe(call),
        Action::OneSided | Action::CompareAndSwap => transfer::one_sided(call),
        Action::Read => transfer::file(call, Direction::Received),
        Action::Write => transfer::file(call, Direction::Sent),
        Action::Collective(shape) => {
            let caller =
                Some(outer.1.fortran_caller).filter(|&it| it != 0).unwrap_or(frame.caller());
            collective::run(call, shape, function.region.name(), caller)
        }
    };
    call.result
}

#[cold]
fn learn_world(recorder: Recorder) {
    match recorder.unrecorded(|| peers::learn_world(Abi::detect()?)) {
        Some(world) => recorder.set_world(world.rank as u32, world.size as u32),
        None => recorder.warn(UNKNOWN_ABI),
    }
}
