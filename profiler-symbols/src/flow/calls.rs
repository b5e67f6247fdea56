//! Which functions of its own file a function calls or jumps to.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use super::body::Body;
use crate::decoder::{Call, Code};
use crate::got::GlobalOffsetTable;

/// The shortest entry of a procedure linkage table that can hold `endbr64` and a jump.
const STUB_SIZE: u64 = 16;
const SHORT_STUB_SIZE: u64 = 8;

/// Empty if the function cannot be decoded.
pub(crate) fn calls(code: &Code, got: &GlobalOffsetTable, function: Range<u64>) -> Vec<Call> {
    let Ok(body) = Body::decode(code, function) else { return Vec::new() };
    let first = body.index_of(body.entry).unwrap_or_default();
    let straight = body.steps[first..]
        .iter()
        .take_while(|step| step.flow() == FlowControl::Next || step.is_call())
        .count();
    let mut calls = Vec::new();
    for (index, step) in body.steps.iter().enumerate() {
        let direct = match step.flow() {
            FlowControl::Call if step.is_call() => Some(step.instruction.near_branch_target()),
            _ => step.jump_target().filter(|&target| !body.contains(target)),
        };
        let target = match direct {
            Some(target) => Some(behind_stub(code, got, target).unwrap_or(target)),
            None => through_slot(got, &step.instruction),
        };
        let is_certain = (first..=first + straight).contains(&index)
            && step.flow() != FlowControl::ConditionalBranch;
        calls.extend(target.map(|target| Call { target, is_certain }));
    }
    calls
}

/// A library calls even its own exported functions through the procedure linkage table.
fn behind_stub(code: &Code, got: &GlobalOffsetTable, address: u64) -> Option<u64> {
    let read = |size| code.file.code(&(address..address.checked_add(size)?));
    let bytes = read(STUB_SIZE).or_else(|| read(SHORT_STUB_SIZE))?;
    let mut stub = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).into_iter();
    let jump = stub.find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    through_slot(got, &jump).filter(|_| code.table.containing(address).is_none())
}

fn through_slot(got: &GlobalOffsetTable, branch: &Instruction) -> Option<u64> {
    let is_indirect =
        matches!(branch.flow_control(), FlowControl::IndirectBranch | FlowControl::IndirectCall);
    got.target(branch.ip_rel_memory_address())
        .filter(|_| is_indirect && branch.is_ip_rel_memory_operand())
}
