//! Decodes aarch64 functions and follows their control flow.

mod body;
mod instruction;
mod planner;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use self::body::Body;
use self::instruction::{BYTES, Flow};
use crate::decoder::{Call, Code, Decoder};
use crate::got::GlobalOffsetTable;
use crate::{ProbePlan, ProbePoint, Refusal};

pub(crate) struct Aarch64;

impl Decoder for Aarch64 {
    fn plan(&self, code: &Code, function: Range<u64>) -> Result<ProbePlan, Refusal> {
        let (entry, body) = (function.start, Body::decode(code, function)?);
        let mut exits = BTreeMap::from([(entry, None)]);
        exits.extend(planner::exits(&body, entry)?.into_iter().map(|(at, exit)| (at, Some(exit))));
        let mut points = Vec::new();
        for (address, exit) in exits {
            let instruction = body.steps.get(&address).ok_or(Refusal::NotCode)?.instruction;
            if !instruction.can_be_probed() {
                return Err(Refusal::UnsafeInstruction(address));
            }
            let offset = code.file.file_offset(address).ok_or(Refusal::NotCode)?;
            let emulated = instruction.is_simulated();
            points.push(ProbePoint { offset, address, enters: address == entry, exit, emulated });
        }
        points.sort_unstable_by_key(|point| point.offset);
        let loops_to_entry =
            body.steps.values().any(|step| step.instruction.jump_target() == Some(entry));
        let has_frame_record = planner::has_frame_record(&body, entry);
        Ok(ProbePlan { points, loops_to_entry, has_frame_record, code: body.parts })
    }

    fn calls(&self, code: &Code, got: &GlobalOffsetTable, function: Range<u64>) -> Vec<Call> {
        let entry = function.start;
        let Ok(body) = Body::decode(code, function) else { return Vec::new() };
        let instructions = |from| body.steps.range(from..).map(|(_, step)| step.instruction);
        let branch = instructions(entry).find(|it| it.flow() != Flow::Next && !it.is_call());
        let certain = entry..=branch.map_or(u64::MAX, |it| it.address);
        let calls = instructions(0).filter_map(|instruction| {
            let target = match instruction.flow() {
                Flow::Call(target) => target,
                Flow::Jump(target) if !body.contains(target) => target,
                _ => return None,
            };
            let target = behind_stub(code, got, target).unwrap_or(target);
            Some(Call { target, is_certain: certain.contains(&instruction.address) })
        });
        calls.collect()
    }

    /// Resolvers are not followed here, so an indirect function is refused by its own name.
    fn implementations(
        &self,
        _: &Code,
        _: &GlobalOffsetTable,
        _: Range<u64>,
    ) -> Option<BTreeSet<u64>> {
        None
    }
}

/// A library calls even its own exported functions through the procedure linkage table. An entry
/// of that loads a slot with `adrp` and `ldr`, perhaps after a landing pad.
fn behind_stub(code: &Code, got: &GlobalOffsetTable, address: u64) -> Option<u64> {
    let stub = body::read(code, &(address..address.checked_add(3 * BYTES)?))?;
    let slot = stub
        .array_windows()
        .find_map(|[first, second]| first.page()?.checked_add(second.load_offset()?))?;
    got.target(slot).filter(|_| code.table.containing(address).is_none())
}
