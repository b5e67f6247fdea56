//! A function's instructions, each with what it allows and which hooks it needs.

use std::collections::HashSet;
use std::ops::Range;

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use super::image::Image;
use super::references::{References, address_taken};
use super::refusal::PatchRefusal;
use crate::flow::body::{Body, Step};
use crate::flow::planner::Flow;
use crate::{Exit, Refusal};

/// As much as a window can use.
const MOST_PADDING: usize = 15;

pub(super) struct Line {
    pub instruction: Instruction,
    /// It does the same in a trampoline.
    pub is_movable: bool,
    /// Control comes here in a way that cannot be redirected.
    pub is_pinned: bool,
    /// The lines that jump here.
    pub sources: Vec<usize>,
    /// The line that it jumps to, if that is one of the function's.
    pub target: Option<usize>,
    pub exit: Option<Exit>,
    /// An exception or a `longjmp` comes here.
    pub resumes: bool,
}

impl Line {
    fn new(instruction: Instruction, is_movable: bool) -> Self {
        let (sources, target, exit) = (Vec::new(), None, None);
        Self { instruction, is_movable, is_pinned: false, sources, target, exit, resumes: false }
    }

    pub fn start(&self) -> u64 {
        self.instruction.ip()
    }

    pub fn end(&self) -> u64 {
        self.instruction.next_ip()
    }

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    /// Whether it is a jump that reaches a trampoline from where it stands.
    pub fn is_long_jump(&self) -> bool {
        self.is_movable && (self.instruction.is_jmp_near() || self.instruction.is_jcc_near())
    }
}

pub(super) struct Lines {
    /// By address, with the padding that follows the function.
    pub all: Vec<Line>,
    /// The line that the call begins before.
    pub entry: usize,
}

/// What is known of the whole file.
pub(super) struct Surroundings {
    pub image: Image,
    pub references: References,
    pub setjmp_slots: HashSet<u64>,
}

impl Lines {
    pub fn new(file: &Surroundings, body: &Body, flow: &Flow) -> Result<Self, PatchRefusal> {
        refuse_unknown_targets(file, body, flow)?;
        let mut all = Vec::with_capacity(body.steps.len() + 2);
        let (mut follows_call, mut is_dead) = (false, false);
        for (index, step) in body.steps.iter().enumerate() {
            let is_target = flow.targets.contains(&step.address());
            is_dead &= !is_target;
            let is_movable =
                is_dead && step.is_padding() || flow.is_code[index] && is_movable(step);
            let is_movable =
                is_movable && !(file.references.faults_throw && may_fault(&step.instruction));
            all.push(Line {
                // Code that nothing is seen to reach is reached in a way that is not known.
                is_pinned: follows_call || is_dead && !step.is_padding(),
                exit: flow.exits.get(&index).copied(),
                ..Line::new(step.instruction, is_movable)
            });
            follows_call = step.is_call();
            is_dead = !step.can_continue() || is_dead && step.is_padding();
            let end = step.instruction.next_ip();
            if is_dead && !body.contains(end) {
                all.extend(padding(file, end));
            }
        }
        let mut lines = Self { all, entry: 0 };
        for part in &body.parts {
            lines.pin(&file.references, body, part);
        }
        lines.link(body)?;
        lines.find_entry(file, body, flow)?;
        lines.find_resumptions(file, body);
        Ok(lines)
    }

    /// The addresses that its patches may change.
    pub fn extent(&self) -> impl Iterator<Item = Range<u64>> {
        let runs = self.all.chunk_by(|line, next| line.end() == next.start());
        runs.map(|run| run[0].start()..run[run.len() - 1].end())
    }

    fn starting_at(&self, address: u64) -> Option<usize> {
        self.all.binary_search_by_key(&address, Line::start).ok()
    }

    fn pin(&mut self, references: &References, body: &Body, part: &Range<u64>) {
        let jumps = references.jumps_into(part).iter();
        let foreign = jumps.filter(|&&(_, source)| body.index_of(source).is_none());
        for &address in foreign.map(|(target, _)| target).chain(references.starts_in(part)) {
            self.pin_or_fix(address);
        }
        for &address in references.pointers_into(part) {
            if let Some(index) = self.starting_at(address) {
                self.all[index].is_pinned = true;
            }
        }
    }

    /// Control may also come into the middle of an instruction, as past a `lock` prefix.
    fn pin_or_fix(&mut self, address: u64) {
        match self.all.binary_search_by_key(&address, Line::start) {
            Ok(index) => self.all[index].is_pinned = true,
            Err(after) => self.all[after.saturating_sub(1)].is_movable = false,
        }
    }

    fn link(&mut self, body: &Body) -> Result<(), PatchRefusal> {
        for index in 0..self.all.len() {
            let line = &self.all[index];
            let target = line.instruction.near_branch_target();
            if line.instruction.op0_kind() != OpKind::NearBranch64 || !body.contains(target) {
                continue;
            }
            match self.starting_at(target) {
                _ if line.is_call() && target == body.entry => {}
                _ if line.is_call() => return Err(PatchRefusal::CallsInside(line.start())),
                Some(target) => {
                    self.all[index].target = Some(target);
                    self.all[target].sources.push(index);
                }
                None => self.pin_or_fix(target),
            }
        }
        Ok(())
    }

    /// A jump to the start is a turn of a loop, so it will be redirected to behind the hook.
    fn find_entry(
        &mut self,
        file: &Surroundings,
        body: &Body,
        flow: &Flow,
    ) -> Result<(), PatchRefusal> {
        let first = self.starting_at(body.entry).ok_or(Refusal::NotCode)?;
        self.all[first].is_pinned = true;
        self.entry = self.past_endbr(first).ok_or(PatchRefusal::NoRoom(body.entry))?;
        if self.entry != first {
            let start = self.all[self.entry].start();
            if let Some(&dispatch) = flow.dispatches.first()
                && !file.references.pointers_into(&(start..start + 1)).is_empty()
            {
                return Err(PatchRefusal::UnknownTargets(body.steps[dispatch].address()));
            }
            for source in std::mem::take(&mut self.all[first].sources) {
                self.all[source].target = Some(self.entry);
                self.all[self.entry].sources.push(source);
            }
        }
        Ok(())
    }

    fn find_resumptions(&mut self, file: &Surroundings, body: &Body) {
        let pads = body.parts.iter().flat_map(|part| file.references.landing_pads_in(part));
        let calls = body.steps.iter().filter(|step| step.is_call() && calls_setjmp(file, step));
        for address in pads.copied().chain(calls.map(|call| call.instruction.next_ip())) {
            if let Some(index) = self.starting_at(address).and_then(|it| self.past_endbr(it)) {
                self.all[index].resumes = true;
            }
        }
    }

    /// An indirect branch must find its `endbr64` in place.
    fn past_endbr(&self, index: usize) -> Option<usize> {
        let line = &self.all[index];
        if line.instruction.mnemonic() != Mnemonic::Endbr64 {
            return Some(index);
        }
        self.all.get(index + 1).filter(|next| next.start() == line.end()).map(|_| index + 1)
    }
}

/// Labels that are computed from another label are in no table that can be read.
fn refuse_unknown_targets(
    file: &Surroundings,
    body: &Body,
    flow: &Flow,
) -> Result<(), PatchRefusal> {
    if body.parts.iter().any(|part| file.references.has_unknown_handlers(part)) {
        return Err(PatchRefusal::UnknownHandlers);
    }
    let Some(&dispatch) = flow.dispatches.first() else { return Ok(()) };
    let is_label = |address: u64| address != body.entry && body.index_of(address).is_some();
    let mut taken = body.steps.iter().filter_map(|it| address_taken(&file.image, &it.instruction));
    let mut listed = body.parts.iter().flat_map(|part| file.references.pointers_into(part));
    match taken.any(is_label) || !listed.any(|&address| is_label(address)) {
        true => Err(PatchRefusal::UnknownTargets(body.steps[dispatch].address())),
        false => Ok(()),
    }
}

/// System calls and traps stay, since handlers and the C library look at where those happen.
fn is_movable(step: &Step) -> bool {
    let instruction = &step.instruction;
    instruction.memory_base() != Register::EIP
        && match step.flow() {
            FlowControl::Next => !matches!(
                instruction.mnemonic(),
                Mnemonic::Endbr64 | Mnemonic::Hlt | Mnemonic::Xend | Mnemonic::Xabort
            ),
            FlowControl::Return => {
                matches!(instruction.code(), Opcode::Retnq | Opcode::Retnq_imm16)
            }
            FlowControl::UnconditionalBranch => instruction.is_jmp_short_or_near(),
            FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
            FlowControl::IndirectBranch => instruction.code() == Opcode::Jmp_rm64,
            FlowControl::Call => instruction.code() == Opcode::Call_rel32_64,
            // Its operand is read after the return address has been pushed.
            FlowControl::IndirectCall => {
                instruction.code() == Opcode::Call_rm64
                    && instruction.memory_base() != Register::RSP
                    && instruction.op0_register() != Register::RSP
            }
            _ => false,
        }
}

/// By a bad pointer or a division, and not only by an overflow of the stack.
pub(super) fn may_fault(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Div | Mnemonic::Idiv => true,
        Mnemonic::Nop | Mnemonic::Lea => false,
        _ => {
            instruction.is_string_instruction()
                || instruction.op_kinds().any(|kind| kind == OpKind::Memory)
                    && !matches!(instruction.memory_base(), Register::RSP | Register::RIP)
        }
    }
}

/// The unused bytes from `start` on, by which the next function is aligned.
fn padding(file: &Surroundings, start: u64) -> impl Iterator<Item = Line> {
    let bytes = if file.image.is_code(start) { file.image.from(start) } else { &[] };
    let is_unused = |instruction: &Instruction| {
        let bytes = instruction.ip()..instruction.next_ip();
        matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
            && file.references.starts_in(&bytes).is_empty()
            && file.references.jumps_into(&bytes).is_empty()
            && file.references.pointers_into(&(bytes.start..bytes.start + 1)).is_empty()
    };
    let bytes = &bytes[..bytes.len().min(MOST_PADDING)];
    let decoded = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter();
    decoded.take_while(is_unused).map(|instruction| Line::new(instruction, true))
}

/// Directly, or through a stub of the procedure linkage table.
fn calls_setjmp(file: &Surroundings, call: &Step) -> bool {
    let uses_slot = |branch: &Instruction| {
        branch.is_ip_rel_memory_operand()
            && file.setjmp_slots.contains(&branch.ip_rel_memory_address())
    };
    let through_stub = || {
        let stub = call.instruction.near_branch_target();
        let decoder = Decoder::with_ip(64, file.image.from(stub), stub, DecoderOptions::NONE);
        let first = decoder.into_iter().take(2).find(|it| it.mnemonic() != Mnemonic::Endbr64);
        first.is_some_and(|jump| uses_slot(&jump))
    };
    !file.setjmp_slots.is_empty() && (uses_slot(&call.instruction) || through_stub())
}
