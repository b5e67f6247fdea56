//! The way from a frame to its caller's.

use std::ops::Range;

use gimli::Register;

pub(crate) const WORD: u64 = 8;

/// How to compute the canonical frame address: the caller's stack pointer.
#[derive(Clone, Debug)]
pub(crate) enum Cfa {
    Register(Register, i64),
    Expression(Box<[u8]>),
}

/// Where a register's value in the caller is.
#[derive(Clone, Debug)]
pub(crate) enum Saved {
    /// On the stack, this far from the canonical frame address.
    At(i64),
    AtExpression(Box<[u8]>),
    /// It is the canonical frame address plus this.
    Is(i64),
    IsExpression(Box<[u8]>),
    In(Register),
}

/// How to get from a frame to its caller's.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub cfa: Cfa,
    /// A frame without a return address among these is the outermost.
    pub saved: Vec<(Register, Saved)>,
    /// The "caller" was interrupted by a signal, perhaps on another stack.
    pub is_signal_frame: bool,
    /// The code of the function, where that is known.
    pub function: Range<u64>,
}

impl Rule {
    pub fn new(cfa: Cfa, saved: Vec<(Register, Saved)>) -> Self {
        Self { cfa, saved, is_signal_frame: false, function: 0..0 }
    }

    pub fn outermost() -> Self {
        Self::new(Cfa::Expression(Box::default()), Vec::new())
    }

    pub fn place_of(&self, register: Register) -> Option<&Saved> {
        self.saved.iter().find(|(saved, _)| *saved == register).map(|(_, place)| place)
    }
}
