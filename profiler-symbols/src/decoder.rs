//! What is asked of the decoder of an instruction set, and what it is given.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::got::GlobalOffsetTable;
use crate::symbols::SymbolTable;
use crate::unwind::UnwindTable;
use crate::{ElfFile, ProbePlan, Refusal};

/// Larger functions are not decoded.
pub(crate) const MOST_BYTES: u64 = 4 << 20;
/// Of one function: its body and its cold parts.
pub(crate) const MOST_PARTS: usize = 64;

/// What is known of a file's code.
pub(crate) struct Code<'a> {
    pub file: &'a ElfFile,
    pub table: &'a SymbolTable,
    /// Read only if it is needed.
    pub unwind: &'a dyn Fn() -> &'a UnwindTable,
}

impl Code<'_> {
    /// The addresses of a function whose symbol gives this size, which may be 0.
    pub fn extent(&self, start: u64, size: u64) -> Option<Range<u64>> {
        match size {
            0 => (self.unwind)().piece_containing(start).filter(|piece| piece.start == start),
            _ => Some(start..start.checked_add(size)?),
        }
    }
}

pub(crate) struct Call {
    pub target: u64,
    /// No branch lies between the entry and it, so every call of the function gets here.
    pub is_certain: bool,
}

pub(crate) trait Decoder {
    /// Chooses the function's probe points.
    fn plan(&self, code: &Code, function: Range<u64>) -> Result<ProbePlan, Refusal>;

    /// Which functions of its own file it calls or jumps to. Empty if it cannot be decoded.
    fn calls(&self, code: &Code, got: &GlobalOffsetTable, function: Range<u64>) -> Vec<Call>;

    /// What the resolver of an indirect function can return, if that can be told.
    fn implementations(
        &self,
        code: &Code,
        got: &GlobalOffsetTable,
        resolver: Range<u64>,
    ) -> Option<BTreeSet<u64>>;
}
