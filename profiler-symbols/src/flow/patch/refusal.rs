//! Why a function is not patched.

use std::mem::discriminant;

use crate::Refusal;

/// The message completes "NAME is left alone: ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum PatchRefusal {
    #[error(transparent)]
    Flow(#[from] Refusal),
    #[error("there is no room for a jump at {0:#x}; `sudo ktaud --probe` needs none")]
    NoRoom(u64),
    #[error("ktau cannot tell where the jump at {0:#x} may lead; use `sudo ktaud --probe`")]
    UnknownTargets(u64),
    #[error("the call at {0:#x} leads into the function itself; instrument its callers")]
    CallsInside(u64),
    #[error("ktau cannot read its table of exception handlers; use `sudo ktaud --probe`")]
    UnknownHandlers,
    #[error("it shares code with another instrumented function; choose one of them")]
    SharedCode,
    #[error(
        "unlike the rest of its file it has no unwind table, so it may be generated code that is \
         copied; use `sudo ktaud --probe`"
    )]
    NoUnwindTable,
    #[error("it has a restartable sequence, which must stay in place; instrument its callers")]
    RestartableSequence,
    #[error("it returns in two processes that share their memory; instrument its callers")]
    ReturnsTwice,
    #[error("it is the C runtime's start-up code")]
    StartUpCode,
    #[error("ktau's own library may run it")]
    OwnCode,
    #[error("the loader changes its file's code; rebuild that with -fPIC")]
    TextRelocations,
    #[error(
        "its file has split stacks, whose calls return to other places; use `sudo ktaud --probe`"
    )]
    SplitStacks,
    #[error("its file checks its own code against a hash; use `sudo ktaud` with stacks")]
    ChecksItself,
}

impl PatchRefusal {
    /// Whether they differ at most in an address.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Flow(one), Self::Flow(other)) => discriminant(one) == discriminant(other),
            _ => discriminant(self) == discriminant(other),
        }
    }
}
