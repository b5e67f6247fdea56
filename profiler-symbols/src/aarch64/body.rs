//! All the code of one function: its body and its cold parts.

use std::collections::BTreeMap;
use std::ops::Range;

use super::instruction::{BYTES, Instruction};
use crate::Refusal;
use crate::decoder::{Code, MOST_BYTES, MOST_PARTS};

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub instruction: Instruction,
    /// Whether the unwind tables say that the function has something on the stack here.
    pub in_frame: bool,
}

#[derive(Default)]
pub(super) struct Body {
    /// The first begins at the entry. No two overlap.
    pub parts: Vec<Range<u64>>,
    pub steps: BTreeMap<u64, Step>,
}

impl Body {
    pub fn decode(code: &Code, function: Range<u64>) -> Result<Self, Refusal> {
        let mut body = Self::default();
        let mut pending = vec![function];
        while let Some(part) = pending.pop() {
            if body.parts.contains(&part) {
                continue;
            }
            for step in body.add_part(code, part)? {
                pending.extend(body.part_behind(code, step)?);
            }
        }
        Ok(body)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    fn add_part(&mut self, code: &Code, part: Range<u64>) -> Result<Vec<Step>, Refusal> {
        let bytes = part.end.saturating_sub(part.start);
        if self.parts.iter().any(|known| known.start < part.end && part.start < known.end) {
            return Err(Refusal::OverlappingInstructions(part.start));
        } else if self.parts.len() == MOST_PARTS || bytes > MOST_BYTES - self.bytes() {
            return Err(Refusal::TooLarge);
        } else if !(part.start | bytes).is_multiple_of(BYTES) {
            return Err(Refusal::Undecodable(part.start));
        }
        let rows = (code.unwind)().frame_rows(&part);
        let step = |instruction @ Instruction { address, .. }| {
            let row = rows.get(rows.partition_point(|(range, _)| range.end <= address));
            Step { instruction, in_frame: row.is_some_and(|row| row.0.contains(&address) && row.1) }
        };
        let steps =
            Vec::from_iter(read(code, &part).ok_or(Refusal::NotCode)?.into_iter().map(step));
        self.steps.extend(steps.iter().map(|&step| (step.instruction.address, step)));
        self.parts.push(part);
        Ok(steps)
    }

    fn bytes(&self) -> u64 {
        self.steps.len() as u64 * BYTES
    }

    /// The further part of this function that a jump leads to, unless it is a tail call.
    fn part_behind(&self, code: &Code, step: Step) -> Result<Option<Range<u64>>, Refusal> {
        let target = step.instruction.jump_target().filter(|&target| !self.contains(target));
        let Some(target) = target else { return Ok(None) };
        let named = code.table.cold_part_containing(target);
        // No tail call leaves a frame behind. A jump to the function's own end is what compilers
        // make of a branch that cannot be taken.
        if named.is_some() || !step.in_frame || self.parts.iter().any(|part| part.end == target) {
            return Ok(named);
        }
        let piece = (code.unwind)().piece_containing(target);
        piece.map(Some).ok_or(Refusal::UnclearJump(step.instruction.address))
    }
}

pub(super) fn read(code: &Code, addresses: &Range<u64>) -> Option<Vec<Instruction>> {
    let bytes = code.file.code(addresses)?;
    let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let placed = addresses.clone().step_by(BYTES as usize).zip(words);
    Some(placed.map(|(address, word)| Instruction { address, word }).collect())
}
