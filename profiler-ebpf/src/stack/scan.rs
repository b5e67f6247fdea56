//! Reads a stack that the trie does not know.

use ktau_common::arch::without_signature;
use ktau_common::shared::opaque;
use ktau_common::stack::record::{INDEX_BITS, IS_ADDRESS, LINKED_WORDS, SCANNED_WORDS, StackFlags};
use ktau_common::stack::trie::{WINDOW_BYTES, WINDOW_WORDS};
use ktau_common::stack::{Extent, LARGE_FRAMES, MULTIPLIER, ProcessCode, ThreadStack, mix};

use super::buffer::{Buffer, read_user};
use crate::arch::{Arch, Native, PAGE_BYTES};
use crate::config::config;
use crate::kernel::{self, KernelTask};
use crate::repeat::{Next, repeat};

/// Any scan may read this many pages.
pub const FREE_PAGES: u64 = 16;
/// Beyond those, a thread earns a page in this time, which is some ten times what it takes.
const NS_PER_PAGE: u64 = 10_000;
/// It can save up this many.
const SAVED_PAGES: u64 = 32_768;
const MAX_PAGES: u32 = 4096;
/// What is read of a stack whose end is unknown.
const FOREIGN_STACK_BYTES: u64 = 32 << 10;
/// A runtime may ask for code at addresses that fit 32 bits, and gets them from here up.
const LOW_MAPPINGS: u64 = 1 << 30;
const BLOCK_WORDS: usize = 16;
const LINKED_WINDOW_BYTES: u64 = 1024;

/// Keeps and hashes the words that can be pointers to code or into a stack.
#[inline(never)]
pub fn scan(buffer: &mut Buffer, state: &ThreadStack) {
    let (own, stack_pointer) = (state.own.get(), state.stack_pointer.get());
    choose_pointers(buffer, stack_pointer);
    skip_large_frames(buffer, state);
    if own.contains(buffer.search.frame_pointer) {
        buffer.search.hash = mix(buffer.search.hash, buffer.search.frame_pointer);
    }
    let now_ns = kernel::now_ns();
    let paid_until_ns =
        state.paid_until_ns.get().max(now_ns.saturating_sub(SAVED_PAGES * NS_PER_PAGE));
    let scan = &mut buffer.scan;
    scan.pages = 0;
    scan.max_pages = FREE_PAGES + now_ns.saturating_sub(paid_until_ns) / NS_PER_PAGE;
    let is_own = stack_pointer.wrapping_sub(own.start) <= own.bytes;
    scan.next = stack_pointer;
    scan.end = if is_own { own.end() + 8 } else { stack_pointer.wrapping_add(FOREIGN_STACK_BYTES) };
    scan.ends_at_hole = (!is_own).into();
    // A handler on a stack of its own goes on where the signal interrupted the thread.
    scan.resumes = Extent::default();
    if !is_own && own.contains(state.interrupted_at.get()) {
        scan.resumes = (state.interrupted_at.get()..own.end() + 8).into();
    }
    repeat!(MAX_PAGES, buffer: &mut Buffer, scan_page);
    if buffer.scan.next < buffer.scan.end {
        buffer.stack.record.flags |= StackFlags::SHORTENED.bits();
    }
    state
        .paid_until_ns
        .set(paid_until_ns + buffer.scan.pages.saturating_sub(FREE_PAGES) * NS_PER_PAGE);
    buffer.stack.record.scanned = buffer.stack.words.count as u32;
}

/// Small numbers and pointers into the heap vary from one event to the next, and are not code.
#[inline(always)]
fn choose_pointers(buffer: &mut Buffer, stack_pointer: u64) {
    let memory = KernelTask::current().memory();
    let lowest = memory.field::<u64>(config!(stack_offsets.mm_start_code)).min(LOW_MAPPINGS);
    buffer.scan.pointers = (lowest.max(PAGE_BYTES)..Native::USER_ADDRESSES_END).into();
    let heap_start = memory.field(config!(stack_offsets.mm_start_brk));
    let heap = Extent::from(heap_start..memory.field(config!(stack_offsets.mm_brk)));
    buffer.scan.heap = if heap.contains(stack_pointer) { Extent::default() } else { heap };
}

#[inline(always)]
fn skip_large_frames(buffer: &mut Buffer, state: &ThreadStack) {
    for index in 0..LARGE_FRAMES {
        let frame = state.large_frames[index].get();
        let mut instruction = [0];
        if frame.unread.start == state.stack_pointer.get() {
            instruction = [state.instruction_pointer.get()];
        } else if frame.unread.start > state.stack_pointer.get() {
            read_user(&mut instruction, frame.unread.start - 8, 8);
        }
        buffer.scan.skipped[index] = Extent::default();
        // A handler's own stack lies below the frames that have returned, too.
        let has_returned = !state.own.get().contains(state.stack_pointer.get())
            && frame.unread.start <= state.interrupted_at.get();
        if frame.function.contains(instruction[0]) && !has_returned {
            buffer.scan.skipped[index] = frame.unread;
            buffer.stack.record.flags |= StackFlags::SHORTENED.bits();
        }
    }
}

#[inline(always)]
fn scan_page(_: u32, buffer: &mut Buffer) -> Next {
    let scan = &mut buffer.scan;
    if scan.next >= scan.end {
        (scan.next, scan.end, scan.ends_at_hole) = (scan.resumes.start, scan.resumes.end(), 0);
        scan.resumes = Extent::default();
        return if scan.next < scan.end { Next::Continue } else { Next::Break };
    }
    if scan.pages >= scan.max_pages || buffer.stack.words.count >= SCANNED_WORDS as u64 {
        return Next::Break;
    }
    let start = scan.next;
    scan.next = scan.end.min((start | (PAGE_BYTES - 1)).wrapping_add(1));
    for skipped in &scan.skipped {
        if skipped.contains(start) {
            scan.next = skipped.end();
            return Next::Continue;
        }
        if skipped.start > start && skipped.start < opaque(scan.next) {
            scan.next = skipped.start;
        }
    }
    scan.pages += 1;
    let words =
        opaque(scan.next.wrapping_sub(start).wrapping_sub(1) as usize / 8) % WINDOW_WORDS + 1;
    if !read_user(&mut buffer.search.window, start, 8 * words as u32) {
        if scan.ends_at_hole != 0 {
            scan.next = scan.end;
        }
        return Next::Continue;
    }
    let last = opaque(words) % (WINDOW_WORDS + 1).next_power_of_two();
    if last <= WINDOW_WORDS {
        for index in 0..BLOCK_WORDS {
            // SAFETY: the pointer comes from a reference. A plain store would become `memset`.
            unsafe { core::ptr::write_volatile(&mut buffer.search.window[last + index], 0) };
        }
    }
    buffer.stack.words.push(start << INDEX_BITS | IS_ADDRESS);
    repeat!(words.div_ceil(BLOCK_WORDS) as u32, buffer: &mut Buffer, scan_block);
    Next::Continue
}

/// It has no branch, which the CPU would mispredict and the verifier follow both ways.
#[inline(always)]
fn scan_block(block: u32, buffer: &mut Buffer) -> Next {
    let first = opaque(block as usize) * BLOCK_WORDS % WINDOW_WORDS;
    let (pointers, heap) = (buffer.scan.pointers, buffer.scan.heap);
    let Some(room) = buffer.stack.words.room::<BLOCK_WORDS>() else { return Next::Break };
    let (mut hash, mut kept) = (buffer.search.hash, 0);
    for index in first..first + BLOCK_WORDS {
        let word = without_signature(buffer.search.window[index]);
        let keeps = (sign_if_within(pointers, word) & !sign_if_within(heap, word)) >> 63;
        // SAFETY: no more words have been kept than this block has had before this one.
        unsafe { *room.get_unchecked_mut(kept) = word << INDEX_BITS | index as u64 };
        kept += keeps as usize;
        hash = (hash ^ word & keeps.wrapping_neg()).wrapping_mul(MULTIPLIER);
    }
    buffer.search.hash = mix(hash, 0);
    buffer.stack.words.count += kept as u64;
    Next::Continue
}

/// A number whose highest bit says whether `word` lies in `extent`.
#[inline(always)]
fn sign_if_within(extent: Extent, word: u64) -> u64 {
    let offset = word.wrapping_sub(extent.start);
    offset.wrapping_sub(extent.bytes) & !offset
}

/// Keeps the return address of a Go function that has no frame, or is just making one.
#[inline(always)]
pub fn innermost_words(buffer: &mut Buffer, state: &ThreadStack, code: &ProcessCode) {
    let mut words = [0; 2];
    read_user(&mut words, state.stack_pointer.get(), 16);
    buffer.stack.words.push(state.stack_pointer.get() << INDEX_BITS | IS_ADDRESS);
    for (index, word) in words.into_iter().enumerate() {
        if code.go.get().contains(word) {
            buffer.stack.words.push(word << INDEX_BITS | index as u64);
            buffer.search.hash = mix(buffer.search.hash, word + index as u64);
        }
    }
    buffer.scan.pages = 0;
    buffer.stack.record.scanned = buffer.stack.words.count as u32;
}

/// Keeps and hashes the return addresses along the chain of frame pointers.
#[inline(always)]
pub fn follow_frame_pointers(buffer: &mut Buffer, code: &ProcessCode) {
    // In another language the register may point to anything.
    buffer.scan.pointers = (PAGE_BYTES..Native::USER_ADDRESSES_END).into();
    if code.is_guess.get() != 0 {
        buffer.scan.pointers = code.go.get();
    }
    buffer.search.copied.bytes = 0;
    repeat!(LINKED_WORDS as u32, buffer: &mut Buffer, follow_link);
    let record = &mut buffer.stack.record;
    record.linked = buffer.stack.words.count as u32 - record.scanned;
    record.flags |= StackFlags::GO.bits();
}

#[inline(always)]
fn follow_link(_: u32, buffer: &mut Buffer) -> Next {
    let search = &mut buffer.search;
    let link = search.frame_pointer;
    if !(PAGE_BYTES..Native::USER_ADDRESSES_END).contains(&link) || !link.is_multiple_of(8) {
        return Next::Break;
    }
    if !search.copied.contains(link) || !search.copied.contains(link + 8) {
        let bytes = (PAGE_BYTES - link % PAGE_BYTES).clamp(16, LINKED_WINDOW_BYTES);
        if !read_user(&mut search.window, link, bytes as u32) {
            return Next::Break;
        }
        search.copied = Extent { start: link, bytes };
    }
    let index = (opaque(link - search.copied.start) % WINDOW_BYTES / 8) as usize;
    let return_address = without_signature(search.window[index + 1]);
    if !buffer.scan.pointers.contains(return_address) {
        return Next::Break;
    }
    search.frame_pointer = search.window[index];
    search.hash = mix(search.hash, return_address);
    buffer.stack.words.push(return_address);
    Next::Continue
}
