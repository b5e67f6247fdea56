//! Finds the functions that the resolver of an indirect function (ifunc) can return.
//!
//! Which one it did return depends on the processor and the environment. So every path through it
//! is followed, with the constants that each register may hold.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::body::Body;
use crate::decoder::Code;
use crate::got::GlobalOffsetTable;

const MOST_STATES: usize = 4096;
const LARGEST_RESOLVER: u64 = 4096;
const KEPT_BY_CALLS: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// The addresses of code that each register may hold. Of one that is absent, nothing is known.
type Registers = BTreeMap<Register, BTreeSet<u64>>;

/// `None` unless every path returns an address of code in this file.
pub(crate) fn implementations(
    code: &Code,
    got: &GlobalOffsetTable,
    resolver: Range<u64>,
) -> Option<BTreeSet<u64>> {
    if resolver.end.saturating_sub(resolver.start) > LARGEST_RESOLVER {
        return None;
    }
    let body = Body::decode(code, resolver).ok()?;
    let mut info = InstructionInfoFactory::new();
    let (mut found, mut seen) = (BTreeSet::new(), HashSet::new());
    let mut pending = vec![(body.index_of(body.entry)?, Registers::new())];
    while let Some((index, mut registers)) = pending.pop() {
        if !seen.insert((index, registers.clone())) {
            continue;
        } else if seen.len() > MOST_STATES {
            return None;
        }
        let step = &body.steps[index];
        let value = value_written(code, got, &step.instruction, &registers);
        for used in info.info(&step.instruction).used_registers() {
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                registers.remove(&used.register().full_register());
            }
        }
        registers.extend(value.map(|it| (step.instruction.op0_register().full_register(), it)));
        match step.flow() {
            FlowControl::Return => found.extend(registers.get(&Register::RAX)?),
            FlowControl::IndirectBranch => return None,
            _ if step.is_call() => registers.retain(|register, _| KEPT_BY_CALLS.contains(register)),
            _ => {}
        }
        if let Some(target) = step.jump_target() {
            pending.push((body.index_of(target)?, registers.clone()));
        }
        match body.index_of(step.instruction.next_ip()) {
            _ if !step.can_continue() => {}
            Some(next) => pending.push((next, registers)),
            None if step.is_call() => {}
            None => return None,
        }
    }
    (!found.is_empty()).then_some(found)
}

/// What an instruction leaves in its first operand, if that is a register and the value is known.
fn value_written(
    code: &Code,
    got: &GlobalOffsetTable,
    instruction: &Instruction,
    registers: &Registers,
) -> Option<BTreeSet<u64>> {
    if instruction.op_count() != 2 || instruction.op0_register().size() < 4 {
        return None;
    }
    let held = |register: Register| registers.get(&register.full_register());
    let place = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
    let constant = |address: u64| {
        code.file.code(&(address..address.checked_add(1)?)).map(|_| BTreeSet::from([address]))
    };
    let source = || match instruction.op1_kind() {
        OpKind::Register => held(instruction.op1_register()).cloned(),
        OpKind::Memory => constant(got.target(place?)?),
        _ => constant(instruction.try_immediate(1).ok()?),
    };
    let is_conditional_move = instruction.condition_code() != iced_x86::ConditionCode::None;
    match instruction.mnemonic() {
        Mnemonic::Lea => constant(place?),
        Mnemonic::Mov => source(),
        _ if is_conditional_move => Some(&source()? | held(instruction.op0_register())?),
        _ => None,
    }
}
