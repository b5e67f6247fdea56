//! The word that every region tests, and the ELF note by which ktaud finds it to wake a program.
//!
//! The constructor is declared here too, since this is the one object file that a static link is
//! sure to take.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use ktau_common::protocol::Ticket;

use crate::sys::Lock;

/// A page of its own, which the kernel wipes in a child process once the program has been woken.
/// So a child notices even a raw `clone`, and finds no lock held.
#[repr(C, align(4096))]
pub struct Beacon {
    pub ticket: AtomicU64,
    /// The process that uses this page. A vfork child shares the page, and has another pid.
    pub pid: AtomicU32,
    /// One thread enrols at a time, so that the program is never short of descriptors.
    pub enrolling: Lock,
    /// Held while any thread's memory is mapped, moved, unmapped or read by another.
    pub mapping: Lock,
    /// Held, before `mapping`, while threads are read or retired. Its holder may allocate, so
    /// a region, which may be inside the allocator, must not wait for it.
    pub collecting: Lock,
}

pub static BEACON: Beacon = Beacon {
    ticket: AtomicU64::new(Ticket::FRESH.0),
    pid: AtomicU32::new(0),
    enrolling: Lock::new(),
    mapping: Lock::new(),
    collecting: Lock::new(),
};

#[cfg(not(feature = "disabled"))]
#[unsafe(export_name = "ktau_beacon")]
static BEACON_POINTER: &AtomicU64 = &BEACON.ticket;

#[inline(always)]
pub fn ticket() -> Ticket {
    Ticket(BEACON.ticket.load(Ordering::Relaxed))
}

#[inline(always)]
pub fn is_dormant() -> bool {
    cfg!(feature = "disabled") || ticket() == Ticket::DORMANT
}

/// Changes the ticket, unless a daemon has done so meanwhile.
pub fn replace(old: Ticket, new: Ticket) -> bool {
    BEACON.ticket.compare_exchange(old.0, new.0, Ordering::AcqRel, Ordering::Acquire).is_ok()
}

// The priorities run the constructor before the program's own, and the destructor after them.
// The note holds no address, so it needs no relocation and stays in the read-only segment.
#[cfg(not(feature = "disabled"))]
std::arch::global_asm!(
    ".pushsection .data.rel.ro.ktau, \"aw\"",
    ".balign 8",
    "2: .quad {beacon}",
    ".popsection",
    ".pushsection .note.ktau, \"a\", @note",
    ".balign 4",
    ".long 5, 4, {note_type}",
    ".asciz \"ktau\"",
    ".balign 4",
    ".long 2b - .",
    ".popsection",
    ".pushsection .init_array.00100, \"aw\", @init_array",
    ".balign 8",
    ".quad {load}",
    ".popsection",
    ".pushsection .fini_array.00100, \"aw\", @fini_array",
    ".balign 8",
    ".quad {unload}",
    ".popsection",
    beacon = sym BEACON,
    note_type = const ktau_common::protocol::NOTE_TYPE,
    load = sym crate::thread::on_load,
    unload = sym crate::thread::on_unload,
);

// By this second note libktau_mpi.so finds a copy whose symbols the program does not export.
#[cfg(not(feature = "disabled"))]
std::arch::global_asm!(
    ".pushsection .data.rel.ro.ktau, \"aw\"",
    ".balign 8",
    "3: .quad {start}, {stop}",
    ".popsection",
    ".pushsection .note.ktau, \"a\", @note",
    ".balign 4",
    ".long 5, 4, 0x100",
    ".asciz \"ktau\"",
    ".balign 4",
    ".long 3b - .",
    ".popsection",
    start = sym crate::ffi::ktau_start,
    stop = sym crate::ffi::ktau_stop,
);
