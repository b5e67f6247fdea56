//! Follows a function's control flow to choose its probe points.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::body::{Body, Step};
use super::instruction::Probing;
use crate::decoder::Code;
use crate::{Condition, Exit, ProbePlan, ProbePoint, Refusal};

/// How far the entry probe may move into a function, in instructions.
const LONGEST_ENTRY_SHIFT: usize = 8;
/// How far before an indirect jump its target is looked for, in instructions.
const LONGEST_LOOK_BACK: usize = 32;

/// How control passes through a function's steps.
pub(super) struct Flow {
    /// The addresses inside it that its direct jumps lead to.
    pub targets: HashSet<u64>,
    /// The steps that are a `switch` or a computed `goto`.
    pub dispatches: Vec<usize>,
    /// For each step, whether it is known to be an instruction and not data.
    pub is_code: Vec<bool>,
    pub exits: BTreeMap<usize, Exit>,
}

pub(super) fn follow(code: &Code, body: &Body) -> Result<Flow, Refusal> {
    let targets = jump_targets(body)?;
    let (dispatches, indirect_exits): (Vec<_>, Vec<_>) = (0..body.steps.len())
        .filter(|&index| body.steps[index].flow() == FlowControl::IndirectBranch)
        .partition(|&index| stays_inside(code, body, index));
    let has_dispatch = !dispatches.is_empty();
    refuse_data_in_code(body, has_dispatch)?;

    // Code that no direct jump reaches is a case of a table, or an exception handler. Where there
    // can be neither it may be data, which a breakpoint would corrupt.
    let reached = reached_directly(body)?;
    let trust_unreached = has_dispatch || body.steps.iter().any(Step::is_call);
    let has_unreached = body.steps.iter().zip(&reached).any(|(s, &seen)| !seen && !s.is_padding());
    let may_be_goto = |jump: &&Step| !jump.instruction.is_ip_rel_memory_operand();
    if let Some(jump) = indirect_exits.iter().map(|&index| &body.steps[index]).find(may_be_goto)
        && has_unreached
        && !trust_unreached
    {
        return Err(Refusal::UnclearJump(jump.address()));
    }

    let is_code: Vec<_> = reached.iter().map(|&seen| seen || trust_unreached).collect();
    let mut exits = BTreeMap::new();
    for (index, step) in body.steps.iter().enumerate() {
        if is_code[index] && dispatches.binary_search(&index).is_err() {
            exits.extend(exit_at(body, step)?.map(|exit| (index, exit)));
        }
    }
    Ok(Flow { targets, dispatches, is_code, exits })
}

pub(crate) fn plan(code: &Code, function: Range<u64>) -> Result<ProbePlan, Refusal> {
    let body = Body::decode(code, function)?;
    let Flow { targets, dispatches, exits: ways_out, .. } = follow(code, &body)?;
    let entry = entry_point(&body, &targets, !dispatches.is_empty())?;
    let mut exits = BTreeMap::from([(entry, None)]);
    exits.extend(ways_out.into_iter().map(|(index, exit)| (index, Some(exit))));
    let point = |(index, exit): (usize, Option<Exit>)| {
        let step = &body.steps[index];
        let address = step.address();
        if step.probing == Probing::Unsafe {
            return Err(Refusal::UnsafeInstruction(address));
        }
        let offset = code.file.file_offset(address).ok_or(Refusal::NotCode)?;
        let emulated = step.probing == Probing::Emulated;
        Ok(ProbePoint { offset, address, enters: index == entry, exit, emulated })
    };
    let mut points = exits.into_iter().map(point).collect::<Result<Vec<_>, _>>()?;
    points.sort_unstable_by_key(|point| point.offset);
    let loops_to_entry = targets.contains(&body.entry);
    Ok(ProbePlan { points, loops_to_entry, has_frame_record: false, code: body.parts })
}

/// The step that a jump to `target` runs. Old C libraries jump over a `lock` prefix.
fn landing(body: &Body, target: u64) -> Option<usize> {
    let is_locked = |&index: &usize| body.steps[index].instruction.has_lock_prefix();
    body.index_of(target).or_else(|| body.index_of(target.checked_sub(1)?).filter(is_locked))
}

/// The addresses inside the function that its direct jumps lead to. That each is the start of an
/// instruction is the evidence that decoding kept in step with the processor.
fn jump_targets(body: &Body) -> Result<HashSet<u64>, Refusal> {
    let mut targets = HashSet::new();
    for step in &body.steps {
        if let Some(target) = step.jump_target().filter(|&target| body.contains(target)) {
            let index =
                landing(body, target).ok_or(Refusal::OverlappingInstructions(step.address()))?;
            targets.insert(body.steps[index].address());
        }
    }
    Ok(targets)
}

fn refuse_data_in_code(body: &Body, has_dispatch: bool) -> Result<(), Refusal> {
    let uses_code_as_data = |step: &&Step| {
        let instruction = &step.instruction;
        let target = instruction.ip_rel_memory_address();
        let takes_label = instruction.mnemonic() == Mnemonic::Lea
            && (target == body.entry || has_dispatch && body.index_of(target).is_some());
        instruction.is_ip_rel_memory_operand() && body.contains(target) && !takes_label
    };
    body.steps
        .iter()
        .find(uses_code_as_data)
        .map_or(Ok(()), |s| Err(Refusal::DataInCode(s.address())))
}

/// Which steps the entry leads to without an indirect jump.
fn reached_directly(body: &Body) -> Result<Vec<bool>, Refusal> {
    let mut reached = vec![false; body.steps.len()];
    // Each with whether it follows a call, which need not return.
    let mut pending = Vec::from_iter(body.index_of(body.entry).map(|index| (index, false)));
    while let Some((index, after_call)) = pending.pop() {
        if std::mem::replace(&mut reached[index], true) {
            continue;
        }
        let step = &body.steps[index];
        let target = step.jump_target().and_then(|target| landing(body, target));
        pending.extend(target.map(|index| (index, false)));
        let may_stop = step.is_call() || after_call && step.is_padding();
        match body.index_of(step.instruction.next_ip()) {
            _ if !step.can_continue() => {}
            Some(next) => pending.push((next, may_stop)),
            // With its frame still up it cannot run on into another function: the compiler knew
            // that this place is never reached.
            None if may_stop || step.in_frame == Some(true) => {}
            None if step.instruction.mnemonic() == Mnemonic::Int3 => {}
            None => return Err(Refusal::FallsThrough(step.address())),
        }
    }
    Ok(reached)
}

fn writes(info: &mut InstructionInfoFactory, step: &Step, register: Register) -> bool {
    info.info(&step.instruction).used_registers().iter().any(|used| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}

/// Whether an indirect jump is a `switch` or a computed `goto`, and not a tail call.
fn stays_inside(code: &Code, body: &Body, index: usize) -> bool {
    let jump = &body.steps[index];
    if jump.in_frame == Some(true) || jump.untracked {
        return true;
    }
    let mut source = &jump.instruction;
    if source.op0_kind() == OpKind::Register {
        let mut info = InstructionInfoFactory::new();
        let before = body.steps[..index].iter().rev().take(LONGEST_LOOK_BACK);
        let writer = before
            .take_while(|step| step.can_continue() && !step.is_call())
            .find(|step| writes(&mut info, step, source.op0_register()));
        let Some(writer) = writer else { return false };
        source = &writer.instruction;
        // Position-independent tables hold distances. Nobody adds to a function pointer.
        match source.mnemonic() {
            Mnemonic::Add | Mnemonic::Sub => return true,
            Mnemonic::Lea => return source.memory_index() != Register::None,
            _ => {}
        }
    }
    // A table at a fixed address holds either labels or functions.
    let is_fixed_table = source.memory_base() == Register::None && source.memory_index_scale() == 8;
    let first_entry = || {
        let offset = code.file.file_offset(source.memory_displacement64())?;
        Some(u64::from_le_bytes(*code.file.read(offset, 8).ok()?.first_chunk()?))
    };
    is_fixed_table && first_entry().is_some_and(|label| label != body.entry && body.contains(label))
}

fn exit_at(body: &Body, step: &Step) -> Result<Option<Exit>, Refusal> {
    let leaves = step.jump_target().is_some_and(|target| !body.contains(target))
        && step.in_frame != Some(true);
    Ok(match step.flow() {
        FlowControl::Return => Some(Exit::Return),
        FlowControl::IndirectBranch => Some(Exit::TailCall),
        _ if !leaves => None,
        FlowControl::UnconditionalBranch => Some(Exit::TailCall),
        _ => {
            let condition = Condition::new(step.instruction.condition_code());
            Some(Exit::TailCallIf(condition.ok_or(Refusal::UnsafeInstruction(step.address()))?))
        }
    })
}

/// The step for the entry probe: one that every call runs once, before the stack pointer moves.
///
/// An emulated instruction saves a trap on every call, so the probe moves on to one where nothing
/// before it can fault or take time. To get off an unsafe instruction it may also pass loads.
fn entry_point(body: &Body, targets: &HashSet<u64>, has_dispatch: bool) -> Result<usize, Refusal> {
    let first = body.index_of(body.entry).ok_or(Refusal::NotCode)?;
    let mut info = InstructionInfoFactory::new();
    let mut stepped = None;
    for (index, step) in body.steps.iter().enumerate().skip(first).take(LONGEST_ENTRY_SHIFT) {
        if index != first && targets.contains(&step.address()) {
            break;
        }
        match step.probing {
            Probing::Emulated => return Ok(index),
            Probing::SingleStepped => stepped = stepped.or(Some(index)),
            Probing::Unsafe => {}
        }
        if step.flow() != FlowControl::Next || writes(&mut info, step, Register::RSP) {
            break;
        }
        // A table might lead to any of the next steps, unless that one only builds the frame.
        let next_is_push = body
            .steps
            .get(index + 1)
            .is_some_and(|next| next.instruction.mnemonic() == Mnemonic::Push);
        let is_free = step.probing != Probing::Unsafe
            && info.info(&step.instruction).used_memory().is_empty()
            && (!has_dispatch || next_is_push);
        if stepped.is_some() && !is_free {
            break;
        }
    }
    stepped.ok_or(Refusal::UnsafeInstruction(body.entry))
}
