//! Decodes x86-64 functions and follows their control flow.

mod body;
mod calls;
mod instruction;
mod patch;
mod planner;
mod resolver;

use std::collections::BTreeSet;
use std::ops::Range;

pub use patch::PatchRefusal;
pub(crate) use patch::Patcher;

use crate::decoder::{Call, Code, Decoder};
use crate::got::GlobalOffsetTable;
use crate::{ProbePlan, Refusal};

pub(crate) struct X86_64;

impl Decoder for X86_64 {
    fn plan(&self, code: &Code, function: Range<u64>) -> Result<ProbePlan, Refusal> {
        planner::plan(code, function)
    }

    fn calls(&self, code: &Code, got: &GlobalOffsetTable, function: Range<u64>) -> Vec<Call> {
        calls::calls(code, got, function)
    }

    fn implementations(
        &self,
        code: &Code,
        got: &GlobalOffsetTable,
        resolver: Range<u64>,
    ) -> Option<BTreeSet<u64>> {
        resolver::implementations(code, got, resolver)
    }
}
