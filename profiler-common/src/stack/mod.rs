//! Tells at which stack a kernel span happened, without unwinding in the kernel.
//!
//! Programs enter the kernel from a few stacks, over and over. So the daemon unwinds each stack
//! once, from a copy, and the eBPF programs only recognise it again:
//!
//! 1. They look for the stack in the [`trie`], where the daemon has noted the places of the return
//!    addresses of the stacks that are met often.
//! 2. Failing that they scan it, and hash the words that can be pointers to code or into the stack.
//!    The first time that they meet a hash, they send those words in a [`record`]. So a burst of
//!    events on a new stack is counted exactly, however late the daemon is.
//!
//! Either hash is a [`StackId`], by which spans add up in the thread's [`costs`].

pub mod costs;
pub mod python;
mod python_layout;
pub mod record;
pub mod trie;

use crate::shared::Shared;

/// Threads with a higher handle have no cache of costs, and send each span to the daemon.
pub const CACHED_THREADS: u32 = 2048;
/// Processes whose pids differ by a multiple of this share an entry, and forget stacks together.
pub const PROCESSES: u32 = 16_384;
/// One for a thread, and one for an interrupt that lands while that is in use.
pub const BUFFERS_PER_CPU: u32 = 2;
/// How many ids the programs remember having sent.
pub const SENT_STACKS: u32 = 65_536;
pub const LARGE_FRAMES: usize = 4;

/// Stands for the frames of a stack. A stack may have many ids, since the data in it varies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "decode", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(transparent)]
pub struct StackId(pub u64);

impl StackId {
    /// The thread has run no code of its own yet, or never does.
    pub const EMPTY: Self = Self(0);
    /// There was no room to tell the daemon of the stack.
    pub const LOST: Self = Self(1);
}

/// An odd number whose bits have no pattern.
pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(MULTIPLIER);
    product ^ product >> 32
}

/// A range of addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Extent {
    pub start: u64,
    pub bytes: u64,
}

impl Extent {
    #[inline(always)]
    pub const fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    #[inline(always)]
    pub const fn end(self) -> u64 {
        self.start.wrapping_add(self.bytes)
    }
}

impl From<core::ops::Range<u64>> for Extent {
    fn from(range: core::ops::Range<u64>) -> Self {
        Self { start: range.start, bytes: range.end.saturating_sub(range.start) }
    }
}

/// The daemon's hint that a scan can skip `unread`, if `function` has its stack pointer there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct LargeFrame {
    pub unread: Extent,
    pub function: Extent,
}

/// What is known of a followed thread's stack.
#[derive(Default)]
#[repr(C)]
pub struct ThreadStack {
    /// That of the latest entry into the kernel.
    pub current: Shared<StackId>,
    /// The registers at that entry.
    pub instruction_pointer: Shared<u64>,
    pub stack_pointer: Shared<u64>,
    /// In the daemon's PID namespace.
    pub pid: Shared<u32>,
    /// Set by the daemon once the thread records regions, and cleared by an exec.
    pub is_paused: Shared<u32>,
    /// Evictions from its cache of costs, counted as they begin and as they end.
    pub evictions_begun: Shared<u64>,
    pub evictions_ended: Shared<u64>,
    /// Spans and samples whose record found the ring full.
    pub events_lost: Shared<u64>,
    /// The flag for its next stack, if a record of a mapping did.
    pub mappings_lost: Shared<u32>,
    _padding: u32,

    /// Where its own stack may lie, up to the first stack pointer. A coroutine's lies elsewhere.
    pub own: Shared<Extent>,
    /// The stack pointer at the latest signal, whose handler may run on another stack.
    pub interrupted_at: Shared<u64>,
    /// Long scans are paid for with time, and wait until the clock has caught up with this.
    pub paid_until_ns: Shared<u64>,
    pub large_frames: [Shared<LargeFrame>; LARGE_FRAMES],

    /// The `PyThreadState` in which its frames were last found, or 0.
    pub python_state: Shared<u64>,
    pub python_searches_skipped: Shared<u64>,
}

/// What is known of a process's code.
#[derive(Default)]
#[repr(C)]
pub struct ProcessCode {
    /// Part of every id. It changes with the code, and so the stacks known so far are forgotten.
    pub salt: Shared<u64>,
    /// The process that `go` is about.
    pub go_pid: Shared<u32>,
    /// Not 0 from an exec until the daemon has seen the program. `go` is then all of its code, and
    /// its stacks are both scanned and followed by frame pointers.
    pub is_guess: Shared<u32>,
    /// Goroutines' stacks are small, many and linked by frame pointers, so they are not scanned.
    pub go: Shared<Extent>,
    pub python: python_layout::PythonProcess,
}

/// Byte offsets of the kernel's fields, named `structure_field`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct StackOffsets {
    pub task_mm: u32,
    pub task_thread_pointer: u32,
    pub task_fs: u32,
    pub fs_root_mount: u32,
    pub fs_root_dentry: u32,
    pub mm_start_code: u32,
    pub mm_end_code: u32,
    pub mm_start_brk: u32,
    pub mm_brk: u32,
    pub mm_start_stack: u32,
    pub mm_arg_start: u32,
    pub mm_arg_end: u32,
    pub mm_exe_file: u32,
    pub mm_vdso: u32,
    pub file_mount: u32,
    pub file_dentry: u32,
    pub dentry_parent: u32,
    pub dentry_name: u32,
    pub vfsmount_root: u32,
    pub mount_vfsmount: u32,
    pub mount_parent: u32,
    pub mount_mountpoint: u32,
}
