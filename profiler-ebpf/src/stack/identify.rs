//! Gives the current thread's stack an id, and tells the daemon what a new id stands for.

use ktau_common::shared::opaque;
use ktau_common::stack::record::{StackFlags, StackRecord};
use ktau_common::stack::trie::{Found, MAX_STEPS};
use ktau_common::stack::{ProcessCode, StackId, ThreadStack, mix};
use ktau_common::task::Task;

use super::buffer::{Buffer, read_user, with_buffer};
use super::{interpreter, ring, scan, tables};
use crate::kernel::KernelTask;
use crate::maps::Urgency;
use crate::repeat::{Next, repeat};

/// A stack that had to be scanned this often is sent again, for the daemon to put into the trie.
const FREQUENT: u64 = 8;
/// And once more, with a wake-up, each time that it has been scanned this many times.
const VERY_FREQUENT: u64 = 256;

#[inline(always)]
pub fn identify(thread: &Task) {
    identify_stack(tables::number_of(thread));
}

/// A global function, since it has loops and many programs call it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn identify_stack(thread: u32) -> u32 {
    if let Some((thread, state)) = tables::numbered(thread) {
        identify_in(thread, state);
    }
    // A constant would be optimised away, and the verifier wants a result.
    opaque(0)
}

#[inline(always)]
fn identify_in(thread: &Task, state: &ThreadStack) {
    let Some(code) = tables::process_code(state.pid.get()) else { return };
    // A kernel thread has no stack of this kind, and one that is exiting keeps its last.
    if KernelTask::current().memory().0 == 0 {
        return;
    }
    let id = with_buffer(|buffer| {
        let registers = KernelTask::current().registers();
        let (instruction, stack) = (registers.instruction_pointer(), registers.stack_pointer());
        state.instruction_pointer.set(instruction);
        state.stack_pointer.set(stack);
        let place = mix(mix(code.salt.get(), state.pid.get().into()), instruction);
        let place = registers.link_register().map_or(place, |link| mix(place, link));
        buffer.search.frame_pointer = registers.frame_pointer();
        find_native(buffer, state, code, place);
        add_interpreted(buffer, state, code);
        let record = &buffer.stack.record;
        let is_known = record.flags & StackFlags::RECOGNISED.bits() != 0 && record.interpreted == 0;
        if is_known || announce(buffer, thread, state) {
            buffer.stack.record.id
        } else {
            StackId::LOST
        }
    });
    state.current.set(id.unwrap_or(StackId::LOST));
}

/// `place` is the hash of the salt, the instruction pointer and any link register.
#[inline(always)]
fn find_native(buffer: &mut Buffer, state: &ThreadStack, code: &ProcessCode, place: u64) {
    let seed = mix(place, state.stack_pointer.get());
    let record = &mut buffer.stack.record;
    (record.seed, record.flags, record.scanned, record.linked) = (seed, 0, 0, 0);
    buffer.stack.words.count = 0;
    let is_go = code.go_pid.get() == state.pid.get();
    if is_go && code.is_guess.get() == 0 && code.go.get().contains(state.instruction_pointer.get())
    {
        // Goroutines that differ only in where their stacks lie share an id.
        buffer.search.hash = place;
        scan::innermost_words(buffer, state, code);
    } else {
        (buffer.search.hash, buffer.search.copied.bytes, buffer.is_found) = (seed, 0, 0);
        repeat!(MAX_STEPS, buffer: &mut Buffer, search);
        if buffer.is_found != 0 {
            buffer.stack.record.flags = StackFlags::RECOGNISED.bits();
        } else {
            // It must not collide with the ids of the trie.
            buffer.search.hash = !buffer.stack.record.seed;
            scan::scan(buffer, state);
        }
    }
    if code.go_pid.get() == state.pid.get()
        && buffer.stack.record.flags & StackFlags::RECOGNISED.bits() == 0
    {
        scan::follow_frame_pointers(buffer, code);
    }
    buffer.stack.record.native = StackId(buffer.search.hash);
}

#[inline(always)]
fn search(_: u32, buffer: &mut Buffer) -> Next {
    let search = &mut buffer.search;
    match tables::bucket(search.hash).map(|bucket| bucket.find(search.hash)) {
        Some(Found::Step(step)) => {
            search.take(step, |window, start, bytes| _ = read_user(window, start, bytes));
            Next::Continue
        }
        Some(Found::Stack) => {
            buffer.is_found = 1;
            Next::Break
        }
        _ => Next::Break,
    }
}

#[inline(always)]
fn add_interpreted(buffer: &mut Buffer, state: &ThreadStack, code: &ProcessCode) {
    let hash = interpreter::read(state, code, buffer);
    let record = &mut buffer.stack.record;
    record.interpreted = buffer.stack.words.count as u32 - record.scanned - record.linked;
    record.id = if hash == 0 { record.native } else { StackId(mix(record.native.0, hash)) };
}

/// Sees to it that the daemon knows the id in the buffer. False if it cannot be told.
#[inline(never)]
fn announce(buffer: &mut Buffer, thread: &Task, state: &ThreadStack) -> bool {
    let record = &mut buffer.stack.record;
    let Some(sent) = tables::sent(record.id) else { return false };
    let is_new = sent.id.get() != record.id;
    let mut is_urgent = buffer.scan.pages > scan::FREE_PAGES && record.scanned != 0;
    if !is_new {
        let repeats = sent.repeats.get() + 1;
        sent.repeats.set(repeats);
        is_urgent = repeats % VERY_FREQUENT == 0;
        let needs_no_trie = record.flags & (StackFlags::RECOGNISED | StackFlags::GO).bits() != 0;
        if needs_no_trie || repeats != FREQUENT && !is_urgent {
            return true;
        }
        record.flags |= StackFlags::FREQUENT.bits();
    }
    record.flags |= state.mappings_lost.get();
    record.header = ring::header(StackRecord::KIND, thread);
    record.top = state.own.get().end();
    // SAFETY: the pointer comes from a reference.
    unsafe { KernelTask::current().registers().save(&raw mut record.registers) };
    interpreter::send_names(thread, buffer);
    let bytes = size_of::<StackRecord>() as u64 + 8 * buffer.stack.words.count;
    let flags = ring::wakeup_flags(Urgency::urgent_if(is_urgent));
    if !ring::has_room_for_a_stack() || !ring::send_part(&buffer.stack, bytes, flags) {
        return !is_new;
    }
    state.mappings_lost.set(0);
    if is_new {
        sent.id.set(buffer.stack.record.id);
        sent.repeats.set(0);
    }
    true
}
