//! A record of a thread's stream, with its names looked up.

use std::sync::Arc;

use ktau_common::slot::Reading;
use ktau_core::Key;
use ktau_core::driver::Control;
use ktau_core::engine::OwnedSite;

#[derive(Clone)]
pub struct Step {
    /// On the kernel's clock.
    pub time_ns: u64,
    pub kind: StepKind,
}

#[derive(Clone)]
pub enum StepKind {
    Kernel(Key, Reading),
    Hit(Hit),
    /// The probed calls at and below this stack pointer have been left unseen.
    Unwound {
        stack_pointer: u64,
    },
    /// The regions that are now open in the thread's client, outermost first, and what the
    /// program has just done to its profile.
    Linked {
        regions: Vec<Arc<OwnedSite>>,
        control: Option<Control>,
    },
    OwnWorkBegins,
    OwnWorkEnds,
    Exec,
}

/// The thread has reached a breakpoint.
#[derive(Clone, Copy)]
pub struct Hit {
    /// An index into the catalog's points.
    pub point: u32,
    pub stack_pointer: u64,
    pub cpu_flags: u64,
}
