//! Follows a function's control flow to choose its probe points.

use std::collections::{BTreeMap, HashSet};

use super::body::{Body, Step};
use super::instruction::{BYTES, Flow};
use crate::{Exit, Refusal};

/// How far before an indirect jump its target is looked for, in instructions.
const LONGEST_LOOK_BACK: usize = 32;

/// The ways out of the function that begins at `entry`, by address.
pub(super) fn exits(body: &Body, entry: u64) -> Result<BTreeMap<u64, Exit>, Refusal> {
    let instructions = || body.steps.values().map(|step| step.instruction);
    if let Some(load) = instructions().find(|it| it.literal().is_some_and(|at| body.contains(at))) {
        return Err(Refusal::DataInCode(load.address));
    }
    // Code that no direct jump reaches is a case of a table, or an exception handler. Where there
    // can be neither it may be data, which a breakpoint would corrupt.
    let reached = reached_directly(body, entry)?;
    let trusts_unreached =
        body.steps.values().any(|step| step.instruction.is_call() || is_dispatch(body, step));
    let has_unreached = instructions().any(|it| !reached.contains(&it.address) && !it.is_padding());

    let mut exits = BTreeMap::new();
    for (&address, step) in &body.steps {
        let leaves = |target| !body.contains(target) && !step.in_frame;
        let exit = match step.instruction.flow() {
            _ if !trusts_unreached && !reached.contains(&address) => continue,
            Flow::Return => Exit::Return,
            Flow::Jump(target) if leaves(target) => Exit::TailCall,
            // Compilers make no conditional tail calls here.
            Flow::ConditionalJump(target) if leaves(target) => {
                return Err(Refusal::UnclearJump(address));
            }
            Flow::IndirectJump if is_dispatch(body, step) => continue,
            // It may be a computed `goto`.
            Flow::IndirectJump if has_unreached && !trusts_unreached => {
                return Err(Refusal::UnclearJump(address));
            }
            Flow::IndirectJump => Exit::TailCall,
            _ => continue,
        };
        exits.insert(address, exit);
    }
    Ok(exits)
}

/// Whether it stores x29 and x30, and points x29 at them, before its first call.
pub(super) fn has_frame_record(body: &Body, entry: u64) -> bool {
    let steps = body.steps.range(entry..).map(|(_, step)| step.instruction);
    let mut prologue = steps.take_while(|it| !it.is_call());
    let stored = prologue.find_map(|it| it.frame_record_offset());
    stored.is_some() && prologue.find_map(|it| it.frame_pointer_offset()) == stored
}

/// Which instructions the entry leads to without an indirect jump.
fn reached_directly(body: &Body, entry: u64) -> Result<HashSet<u64>, Refusal> {
    let mut reached = HashSet::new();
    // Each with whether it follows a call, which need not return.
    let mut pending = vec![(entry, false)];
    while let Some((address, after_call)) = pending.pop() {
        let Some(step) = body.steps.get(&address).filter(|_| reached.insert(address)) else {
            continue;
        };
        let (instruction, next) = (step.instruction, address.wrapping_add(BYTES));
        pending.extend(instruction.jump_target().map(|target| (target, false)));
        let may_stop = instruction.is_call() || after_call && instruction.is_padding();
        if instruction.can_continue() {
            if !(body.contains(next) || may_stop || step.in_frame) {
                return Err(Refusal::FallsThrough(address));
            }
            pending.push((next, may_stop));
        }
    }
    Ok(reached)
}

/// Whether it is the jump of a `switch` or a computed `goto`, and not a tail call. Tables hold
/// distances, and nobody adds to a function pointer.
fn is_dispatch(body: &Body, &Step { instruction: jump, in_frame }: &Step) -> bool {
    let writer = || {
        let before = body.steps.range(..jump.address).rev().take(LONGEST_LOOK_BACK);
        before
            .map(|(_, step)| step.instruction)
            .take_while(|it| it.can_continue() && !it.is_call())
            .find(|it| it.writes(jump.base_register()))
    };
    jump.flow() == Flow::IndirectJump && (in_frame || writer().is_some_and(|it| it.is_sum()))
}

#[cfg(test)]
mod tests {
    use super::super::instruction::Instruction;
    use super::*;

    const RET: u32 = 0xd65f_03c0;
    const BR_X0: u32 = 0xd61f_0000;
    const LDR_X0: u32 = 0xf940_0020;

    /// Of a function at address 0 that has no frame.
    fn exits_of(words: &[u32]) -> Result<Vec<(u64, Exit)>, Refusal> {
        let step = |(address, &word)| {
            (address, Step { instruction: Instruction { address, word }, in_frame: false })
        };
        let mut body = Body::default();
        body.parts.push(0..words.len() as u64 * BYTES);
        body.steps.extend((0..).step_by(4).zip(words).map(step));
        exits(&body, 0).map(Vec::from_iter)
    }

    #[test]
    fn a_jump_table_is_told_from_a_tail_call() {
        const ADD_X0: u32 = 0x8b20_8820;
        let cases = vec![(8, Exit::Return), (12, Exit::Return)];
        assert_eq!(exits_of(&[ADD_X0, BR_X0, RET, RET]), Ok(cases));
        assert_eq!(exits_of(&[LDR_X0, BR_X0]), Ok(vec![(4, Exit::TailCall)]));
        assert_eq!(exits_of(&[LDR_X0, BR_X0, RET]), Err(Refusal::UnclearJump(4)));
    }

    #[test]
    fn what_may_be_data_gets_no_probe() {
        const LOAD_THIRD_WORD: u32 = 0x1800_0040;
        assert_eq!(exits_of(&[RET, RET]), Ok(vec![(0, Exit::Return)]));
        assert_eq!(exits_of(&[LOAD_THIRD_WORD, RET, RET]), Err(Refusal::DataInCode(0)));
    }

    #[test]
    fn a_way_out_that_no_probe_would_see_is_refused() {
        const CBZ_BEYOND: u32 = 0xb400_0060;
        assert_eq!(exits_of(&[LDR_X0]), Err(Refusal::FallsThrough(0)));
        assert_eq!(exits_of(&[CBZ_BEYOND, RET]), Err(Refusal::UnclearJump(0)));
    }
}
