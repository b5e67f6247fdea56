//! Counts allocations for the region that makes them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ktau_common::slot::Reading;
use ktau_core::annotations::ALLOCATION_COUNTERS;
use ktau_core::engine::notes::{Note, NoteId, Topic};
use ktau_core::trace::ring::Sense;

use crate::recorder::Recorder;
use crate::tags::{self, Joined};

const OUTSIDE_REGIONS: &[u8] = b"(outside all regions)";

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Wraps an allocator, and gives each region the counters `allocations` and `allocated_bytes`.
/// An allocator is not told who calls it, so an allocation's site is that of the innermost region.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ktau::Allocator = ktau::Allocator(std::alloc::System);
///
/// ktau::collect();
/// let (_, cost) = ktau::measure(|| std::hint::black_box(vec![0_u8; 100]));
/// assert_eq!(cost.allocations(), Some((1, 100)));
/// ```
#[derive(Debug, Default)]
pub struct Allocator<A = System>(pub A);

// SAFETY: every call is passed on as it is, and counting allocates nothing.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the contract.
        counted(unsafe { self.0.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the contract.
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[inline(always)]
fn counted(block: *mut u8, bytes: usize) -> *mut u8 {
    if !block.is_null() {
        tags::if_awake(|recorder| recorder.count_allocation(bytes as u64, None));
    }
    block
}

pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

impl Recorder {
    /// Without a file and a line, those of the innermost region stand in.
    pub fn count_allocation(&mut self, bytes: u64, place: Option<(&[u8], u32)>) {
        if !is_in_use() {
            self.own_work(|_| IS_IN_USE.store(true, Relaxed));
        }
        let [count, sum] = &mut self.policy.allocated;
        (*count, *sum) = (*count + 1, sum.wrapping_add(bytes));
        if !self.is_recording() {
            return;
        }
        self.tell_trace(Sense::Allocation, bytes);
        for ((key, _), calls) in ALLOCATION_COUNTERS.into_iter().zip([1, bytes]) {
            self.engine.charge(key, Reading { calls, ..Reading::default() });
        }
        if let Some(note) = self.allocation_site(place) {
            let [count, sum, ..] = self.engine.note_values(note);
            (*count, *sum) = (*count + 1, sum.wrapping_add(bytes));
        }
        if self.engine.needs_tidying() {
            self.own_work(|_| {});
        }
    }

    fn allocation_site(&mut self, place: Option<(&[u8], u32)>) -> Option<NoteId> {
        let (file, line) = place.unwrap_or_else(|| match self.engine.innermost_region() {
            Some((site, _)) if site.file.is_empty() => (site.name, 0),
            Some((site, _)) => (site.file, site.line),
            None => (OUTSIDE_REGIONS, 0),
        });
        fn note(file: &[u8], line: u32) -> Note<'_> {
            Note { subject: line.into(), ..Note::named(Topic::AllocationSite, file) }
        }
        if let Some(known) = self.engine.find_note(&note(file, line)) {
            return Some(known);
        }
        // The engine's memory, where the file may lie, can move while the note is made.
        let file = Joined::new(&[file]);
        self.note(&note(file.bytes(), line))
    }
}
