//! What a system call's end tells: its error, its I/O, its length, and whether the thread has a
//! client's request in hand.

use ktau_common::accounting::KernelSpan;
use ktau_common::key::{Class, Key, Kind};
use ktau_common::task::TaskOptions;
use ktau_common::wait::record::CallRecord;
use ktau_common::wait::sums::{OF_ERRORS, OF_IO};
use ktau_common::wait::{LONG_CALL_NS, Subject, ThreadWait, WaitKey};

use super::{file, place, tables};
use crate::kernel::KernelTask;
use crate::stack::ring;
use crate::thread::Thread;

const MAX_ERRNO: i64 = 4095;

#[inline(always)]
pub fn ended(thread: Thread, span: KernelSpan, result: i64) {
    let is_notable = result < 0 || span.time_ns >= LONG_CALL_NS || span.key.class() != Class::Plain;
    if tables::has_waits(thread) && (is_notable || thread.has(TaskOptions::IO)) {
        note_call(thread.number(), span.key.0, span.end_ns, span.time_ns, result);
    }
}

/// A global function, for its many branches.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn note_call(thread: u32, key: u32, end_ns: u64, time_ns: u64, result: i64) -> u32 {
    let (key, compat) = (Key(key), Key(key).is(Kind::CompatSyscall));
    // The return from a signal's handler has the result of the call that the signal interrupted.
    let Some((thread, state)) =
        tables::numbered(thread).filter(|_| compat || key.is(Kind::Syscall))
    else {
        return 0;
    };
    let routine = key.routine();
    if (-MAX_ERRNO..0).contains(&result) {
        add_call(thread.number(), routine | OF_ERRORS, result.unsigned_abs(), 0, 0);
    }
    if time_ns >= LONG_CALL_NS {
        let place = place::of(thread, state, true);
        tables::send(state, 0, || CallRecord {
            header: ring::header(CallRecord::KIND, thread.0),
            place,
            routine: routine.into(),
            end_ns,
            time_ns,
        });
    }
    let subject = tables::subject_of(key.id(), compat);
    if !subject.is_io() {
        return 0;
    }
    let registers = KernelTask::current().registers();
    let descriptor = registers.first_argument(compat) as u32;
    if key.class() != Class::Plain {
        follow_request(state, subject, descriptor, result);
    }
    if thread.has(TaskOptions::IO) {
        let add = |descriptor: u32| {
            let object = file::id(thread, file::behind(thread, descriptor));
            add_call(thread.number(), routine | OF_IO, object, time_ns, result.max(0) as u64);
        };
        add(descriptor);
        match subject {
            Subject::SendFile => add(registers.second_argument(compat) as u32),
            Subject::Splice => add(registers.third_argument() as u32),
            _ => {}
        }
    }
    0
}

/// A request is in hand from the read that brings it to the first write of the answer.
#[inline(always)]
fn follow_request(state: &ThreadWait, subject: Subject, descriptor: u32, result: i64) {
    let is_in_hand = state.unanswered.get() == descriptor.wrapping_add(1);
    if subject == Subject::Read && result > 0 {
        state.unanswered.set(descriptor.wrapping_add(1));
    } else if is_in_hand && (subject != Subject::Read || result == 0) {
        state.unanswered.set(0);
    }
}

/// A global function, since there are four uses. `routine` has the sum's flag in it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn add_call(thread: u32, routine: u32, object: u64, time_ns: u64, bytes: u64) -> u32 {
    if let Some((thread, state)) = tables::numbered(thread) {
        let flags = routine & (OF_ERRORS | OF_IO);
        let key = WaitKey { object, routine: routine ^ flags, flags, ..WaitKey::default() };
        tables::add(thread, state, &key, time_ns, bytes);
    }
    0
}
