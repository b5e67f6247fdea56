//! What can happen to a thread's calls.

use ktau_common::slot::Reading;

use crate::Key;
use crate::engine::{Exit, Site, Stop};

/// Times count from the start of the engine. Whatever has no time happens at the last boundary.
#[derive(Clone, Copy, Debug)]
pub enum CallEvent<'a> {
    /// The kernel has worked for the thread since the last boundary.
    Kernel(Key, Reading),
    Boundary {
        now_ns: u64,
    },
    Enter(&'a Site<'a>),
    /// A program's stop, which may mean any open call, or none.
    Stop(Stop<'a>),
    /// The end of a call that is known to be open. The `inner` calls that began inside it go on.
    Leave {
        inner: u32,
        exit: Exit,
    },
    /// Until [`CallEvent::OwnWorkEnds`], all time and kernel events are ktau's, and no call's.
    OwnWorkBegins,
    OwnWorkEnds,
    Control(Control),
}

/// What a program does to its own profile. The numbers are stored in traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Pause = 1,
    Resume = 2,
    Reset = 3,
}

impl Control {
    pub fn from_number(number: u32) -> Option<Self> {
        [Self::Pause, Self::Resume, Self::Reset].into_iter().find(|&it| it as u32 == number)
    }
}
