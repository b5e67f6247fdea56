//! Counts allocations for the region that makes them.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::runtime;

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
        runtime::if_awake(|recorder| recorder.count_allocation(bytes as u64, None));
    }
    block
}
