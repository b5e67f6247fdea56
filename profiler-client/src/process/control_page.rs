//! The word that every region tests, and the ELF note by which ktaud finds it to wake a program.
//!
//! This is the one object file that a static link is sure to take. So the note must stay here, and
//! it names a symbol beside the constructor and one beside the C interface, which brings those in.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use ktau_common::arch::LARGEST_PAGE_BYTES;
use ktau_common::protocol::{AttachState, DAEMON_PID_OFFSET};

use super::name_keys::NameKeys;
use crate::sys::Lock;

/// A page of its own, which the kernel wipes in a child process once the program has been woken.
/// So a child notices even a raw `clone`, and finds no lock held.
#[repr(C)]
#[cfg_attr(target_arch = "aarch64", repr(align(65536)))]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
pub struct ControlPage {
    pub attach_state: AtomicU64,
    /// The process that uses this page. A vfork child shares the page, and has another pid.
    pub pid: AtomicU32,
    /// One thread registers at a time, so that the program is never short of descriptors.
    pub registering: Lock,
    /// Held while any thread's memory is mapped, moved, unmapped or read by another.
    pub mapping: Lock,
    /// Held, before `mapping`, while threads are read or retired. Its holder may allocate, so
    /// a region, which may be inside the allocator, must not wait for it.
    pub collecting: Lock,
    /// See [`DAEMON_PID_OFFSET`].
    pub daemon_pid: AtomicU64,
    /// How many spares there are.
    pub spares: AtomicU32,
    /// It lies here because every recording thread has touched this page, so using it is no fault.
    pub name_keys: NameKeys,
}

const _: () = assert!(size_of::<ControlPage>() == LARGEST_PAGE_BYTES);
const _: () = assert!(std::mem::offset_of!(ControlPage, daemon_pid) == DAEMON_PID_OFFSET);

pub static CONTROL_PAGE: ControlPage = ControlPage {
    attach_state: AtomicU64::new(AttachState::FRESH.0),
    pid: AtomicU32::new(0),
    registering: Lock::new(),
    mapping: Lock::new(),
    collecting: Lock::new(),
    daemon_pid: AtomicU64::new(0),
    spares: AtomicU32::new(0),
    name_keys: NameKeys::new(),
};

#[cfg(not(feature = "disabled"))]
#[unsafe(export_name = "ktau_beacon")]
static CONTROL_PAGE_POINTER: &AtomicU64 = &CONTROL_PAGE.attach_state;

#[inline(always)]
pub fn attach_state() -> AttachState {
    AttachState(CONTROL_PAGE.attach_state.load(Ordering::Relaxed))
}

#[inline(always)]
pub fn is_dormant() -> bool {
    cfg!(feature = "disabled") || attach_state() == AttachState::DORMANT
}

/// Changes the attach state, unless a daemon has done so meanwhile.
pub fn replace(old: AttachState, new: AttachState) -> bool {
    CONTROL_PAGE
        .attach_state
        .compare_exchange(old.0, new.0, Ordering::AcqRel, Ordering::Acquire)
        .is_ok()
}

// The note holds no address, so it needs no relocation and stays in the read-only segment.
#[cfg(not(feature = "disabled"))]
std::arch::global_asm!(
    ".pushsection .data.rel.ro.ktau, \"aw\"",
    ".balign 8",
    "2: .quad {control_page}, __ktau_constructor, __ktau_start_and_stop",
    ".quad __ktau_patch_note, __ktau_tools",
    ".popsection",
    ".pushsection .note.ktau, \"a\", @note",
    ".balign 4",
    ".long 5, 4, {note_type}",
    ".asciz \"ktau\"",
    ".balign 4",
    ".long 2b - .",
    ".long 5, 0, {futex_marks_note_type}",
    ".asciz \"ktau\"",
    ".balign 4",
    ".popsection",
    control_page = sym CONTROL_PAGE,
    note_type = const ktau_common::protocol::NOTE_TYPE,
    futex_marks_note_type = const ktau_common::protocol::FUTEX_MARKS_NOTE_TYPE,
);
