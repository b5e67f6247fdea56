//! Where to put breakpoints so that every call of a function is seen to begin and end.

use std::ops::Range;

use crate::Condition;

/// The probes for one function. See the [crate page](crate#pairing-entries-and-exits) for their
/// use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbePlan {
    /// By offset, each offset once. Exactly one enters. None exits if the function never returns.
    pub points: Vec<ProbePoint>,
    /// A jump inside the function leads back to its entry, so the entry probe also fires for each
    /// turn of that loop, with the stack pointer of the call that is already open.
    pub loops_to_entry: bool,
    /// On aarch64: it saves its return address in a frame record, and links that into the chain,
    /// before it makes a call.
    pub has_frame_record: bool,
    /// The virtual addresses of the function's code: its body, then its cold parts.
    pub code: Vec<Range<u64>>,
}

/// One breakpoint. In a function as short as `jmp work`, one point both enters and exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbePoint {
    /// The file offset, which uprobes are attached by.
    pub offset: u64,
    /// The virtual address in the file, as a disassembler shows it.
    pub address: u64,
    /// A call begins here. This may be a few instructions in, always before the stack changes.
    pub enters: bool,
    /// A call ends here.
    pub exit: Option<Exit>,
    /// The kernel emulates the instruction; otherwise it takes a second trap to step over it.
    pub emulated: bool,
}

/// A way out of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A return.
    Return,
    /// A direct or indirect jump to another function, which will return in this one's stead.
    TailCall,
    /// A tail call that is taken only if the condition holds; otherwise the call goes on.
    TailCallIf(Condition),
}
