//! Decodes all the code of one function: its body and its cold parts.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use super::instruction::{NO_TRACK, Probing, prefixes, probing};
use crate::Refusal;
use crate::decoder::{Code, MOST_BYTES, MOST_PARTS};

pub(super) struct Step {
    pub instruction: Instruction,
    pub probing: Probing,
    /// Whether the function has anything on the stack here; `None` without unwind tables.
    pub in_frame: Option<bool>,
    /// Compilers exempt the jumps of `switch` statements from branch tracking.
    pub untracked: bool,
}

impl Step {
    pub fn address(&self) -> u64 {
        self.instruction.ip()
    }

    pub fn flow(&self) -> FlowControl {
        self.instruction.flow_control()
    }

    /// Where a direct jump leads.
    pub fn jump_target(&self) -> Option<u64> {
        (self.instruction.op0_kind() == OpKind::NearBranch64 && self.flow() != FlowControl::Call)
            .then(|| self.instruction.near_branch_target())
    }

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    pub fn is_padding(&self) -> bool {
        matches!(self.instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    }

    pub fn can_continue(&self) -> bool {
        use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
        !matches!(self.flow(), Return | UnconditionalBranch | IndirectBranch | Exception)
            && self.instruction.mnemonic() != Mnemonic::Hlt
    }
}

pub(super) struct Body {
    pub entry: u64,
    /// The first begins at the entry. No two overlap.
    pub parts: Vec<Range<u64>>,
    /// By address.
    pub steps: Vec<Step>,
}

impl Body {
    pub fn decode(code: &Code, function: Range<u64>) -> Result<Self, Refusal> {
        let mut body = Self { entry: function.start, parts: Vec::new(), steps: Vec::new() };
        body.add_part(code, function)?;
        // A cold part that only a jump table leads to shows itself by its name.
        let named: Vec<_> =
            code.table.cold_parts_named_after(body.entry).take(MOST_PARTS).collect();
        for &part in &named {
            if named.len() == 1 || body.is_rejoined_from(code, part) {
                body.add_part(code, part.clone())?;
            }
        }
        let mut next = 0;
        while let Some(step) = body.steps.get(next) {
            if let Some(part) = body.part_behind(code, step)? {
                body.add_part(code, part)?;
            }
            next += 1;
        }
        body.steps.sort_unstable_by_key(Step::address);
        Ok(body)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, Step::address).ok()
    }

    fn add_part(&mut self, code: &Code, part: Range<u64>) -> Result<(), Refusal> {
        if part.is_empty() || self.parts.contains(&part) {
            return Ok(());
        }
        if self.parts.iter().any(|known| known.start < part.end && part.start < known.end) {
            return Err(Refusal::OverlappingInstructions(part.start));
        }
        if self.parts.len() == MOST_PARTS || self.steps.len() as u64 > MOST_BYTES {
            return Err(Refusal::TooLarge);
        }
        self.steps.extend(decode_part(code, &part)?);
        self.parts.push(part);
        Ok(())
    }

    /// The further part of this function that a jump leads to, unless it is a tail call.
    fn part_behind(&self, code: &Code, jump: &Step) -> Result<Option<Range<u64>>, Refusal> {
        let Some(target) = jump.jump_target().filter(|&target| !self.contains(target)) else {
            return Ok(None);
        };
        if let Some(part) = code.table.cold_part_containing(target) {
            return Ok(Some(part));
        }
        let piece = (code.unwind)().piece_containing(target);
        if jump.in_frame == Some(true) {
            // No tail call leaves a frame behind. A jump to the function's own end is what
            // compilers make of a branch that cannot be taken.
            return match piece {
                _ if self.parts.iter().any(|part| part.end == target) => Ok(None),
                Some(piece) => Ok(Some(piece)),
                None => Err(Refusal::UnclearJump(jump.address())),
            };
        }
        // A nameless cold part that never comes back is as good as a tail call.
        let is_nameless = code.table.containing(target).is_none();
        Ok(piece.filter(|piece| is_nameless && self.is_rejoined_from(code, piece)))
    }

    fn is_rejoined_from(&self, code: &Code, part: &Range<u64>) -> bool {
        let steps = decode_part(code, part).unwrap_or_default();
        let mut targets = steps.iter().filter_map(Step::jump_target);
        targets.any(|target| target != self.entry && self.contains(target))
    }
}

fn decode_part(code: &Code, part: &Range<u64>) -> Result<Vec<Step>, Refusal> {
    if part.end.saturating_sub(part.start) > MOST_BYTES {
        return Err(Refusal::TooLarge);
    }
    let all = code.file.code(part).ok_or(Refusal::NotCode)?;
    let rows = (code.unwind)().frame_rows(part);
    let decode = |instruction: Instruction| {
        let address = instruction.ip();
        let bytes =
            all.get((address - part.start) as usize..).and_then(|c| c.get(..instruction.len()));
        let bytes =
            bytes.filter(|_| !instruction.is_invalid()).ok_or(Refusal::Undecodable(address))?;
        let row = rows.get(rows.partition_point(|(range, _)| range.end <= address));
        Ok(Step {
            instruction,
            probing: probing(&instruction, bytes),
            in_frame: row.filter(|(range, _)| range.contains(&address)).map(|row| row.1),
            untracked: prefixes(bytes).contains(&NO_TRACK),
        })
    };
    Decoder::with_ip(64, &all, part.start, DecoderOptions::NONE).into_iter().map(decode).collect()
}
