//! Writes the trampolines, and the jumps to them.

use std::collections::HashMap;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind};
use ktau_core::format::patch_plan::{Displacement, Hook, PatchPlan};

use super::image::Image;
use super::lines::{Line, Lines};
use super::windows::{JUMP_BYTES, SHORT_JUMP_BYTES, Window, Windows};
use crate::flow::instruction::prefixes;
use crate::{Condition, Exit};

const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const TRAP: u8 = 0xcc;
const WORD_BYTES: usize = 8;
/// `lea rsp, [rsp - 128]`, which leaves the flags alone.
const SKIP_RED_ZONE: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, Hook::RED_ZONE.wrapping_neg()];
/// `push [rip + ...]` and `call [rip + ...]`.
const PUSH_FROM: [u8; 2] = [0xff, 0x35];
const CALL_THROUGH: [u8; 2] = [0xff, 0x15];
/// `push rax; push rax; lea rax, [rip + ...]`, and then `mov [rsp + 8], rax; pop rax`.
const PUSH_ADDRESS: [&[u8]; 2] =
    [&[0x50, 0x50, 0x48, 0x8d, 0x05], &[0x48, 0x89, 0x44, 0x24, 0x08, 0x58]];
/// What turns the ModRM byte of `call r/m64`, which is /2, into that of `jmp r/m64`, which is /4.
const CALL_TO_JUMP: u8 = (2 ^ 4) << 3;

/// A plan without functions, whose trampolines have the room for the hooks' addresses.
pub(super) fn empty_plan(image: &Image) -> PatchPlan {
    let trampolines = vec![0; Hook::COUNT * WORD_BYTES];
    PatchPlan { code_hash: image.code_hash(), trampolines, ..PatchPlan::default() }
}

/// Adds one function to the plan.
pub(super) fn assemble(
    plan: &mut PatchPlan,
    image: &Image,
    lines: &Lines,
    windows: &Windows,
    key: u64,
) {
    plan.trampolines.resize(plan.trampolines.len().next_multiple_of(WORD_BYTES), TRAP);
    let key_offset = plan.trampolines.len();
    plan.trampolines.extend(key.to_le_bytes());
    let (labels, jumps) = (HashMap::new(), Vec::new());
    let mut assembler = Assembler { plan, image, lines, windows, key_offset, labels, jumps };
    windows.iter().for_each(|window| assembler.add_window(window));
    assembler.link();
}

struct Assembler<'a> {
    plan: &'a mut PatchPlan,
    image: &'a Image,
    lines: &'a Lines,
    windows: &'a Windows,
    key_offset: usize,
    /// Where the function's own jumps find each moved line.
    labels: HashMap<usize, usize>,
    /// The displacements that lead to a label, each with that line.
    jumps: Vec<(usize, usize)>,
}

impl Assembler<'_> {
    fn add_window(&mut self, window: &Window) {
        let start = self.lines.all[window.lines.start].start();
        if let Some(relay) = window.relay {
            let distance = relay.wrapping_sub(start + SHORT_JUMP_BYTES) as u8;
            self.plan.bytes.extend([(start, SHORT_JUMP), (start + 1, distance)]);
        }
        let place = window.relay.unwrap_or(start);
        self.plan.bytes.push((place, JUMP));
        self.redirect(place + JUMP_BYTES, self.offset());

        for index in window.lines.clone() {
            if index == self.lines.entry {
                self.call(Hook::Enter);
            }
            self.labels.insert(index, self.offset());
            let line = &self.lines.all[index];
            if line.resumes {
                self.call(Hook::Resume);
            }
            self.add_line(line);
        }
        let last = &self.lines.all[window.lines.end - 1];
        if matches!(
            last.instruction.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        ) {
            self.emit(&[JUMP]);
            self.lead_to_code(last.end());
        }
    }

    fn add_line(&mut self, line: &Line) {
        let instruction = &line.instruction;
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        if let Some(Exit::TailCallIf(condition)) = line.exit {
            // The opposite condition skips the hook and the jump.
            self.emit(&[0x70 | (condition.bits() ^ 1), 0]);
            let skipped = self.offset();
            self.call(Hook::Leave);
            self.emit(&[JUMP]);
            self.lead_to_target(line);
            self.plan.trampolines[skipped - 1] = (self.offset() - skipped) as u8;
            return;
        }
        if line.exit.is_some() {
            self.call(Hook::Leave);
        }
        if line.is_call() {
            // It returns to its old place, which has unwind tables and exception handlers.
            self.emit(PUSH_ADDRESS[0]);
            self.lead_to_code(line.end());
            self.emit(PUSH_ADDRESS[1]);
        }
        match Condition::new(instruction.condition_code()) {
            _ if !is_direct => return self.copy(instruction, line.is_call()),
            Some(condition) => self.emit(&[0x0f, 0x80 | condition.bits()]),
            None => self.emit(&[JUMP]),
        }
        self.lead_to_target(line);
    }

    fn copy(&mut self, instruction: &Instruction, is_call: bool) {
        let (start, bytes) =
            (self.offset(), &self.image.from(instruction.ip())[..instruction.len()]);
        self.emit(bytes);
        if is_call {
            self.plan.trampolines[start + prefixes(bytes).len() + 1] ^= CALL_TO_JUMP;
        }
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let decoded = decoder.decode();
            let place = decoder.get_constant_offsets(&decoded).displacement_offset();
            // It counts from the end of the instruction, and an immediate may follow it.
            let following = (bytes.len() - place - 4) as u64;
            let target = instruction.ip_rel_memory_address().wrapping_sub(following);
            self.plan.to_code.push(Displacement { place: (start + place) as u64, target });
        }
    }

    fn call(&mut self, hook: Hook) {
        self.emit(&SKIP_RED_ZONE);
        for (opcode, operand) in
            [(PUSH_FROM, self.key_offset), (CALL_THROUGH, hook as usize * WORD_BYTES)]
        {
            self.emit(&opcode);
            self.emit(&[0; 4]);
            self.fill(self.offset() - 4, operand);
        }
    }

    fn lead_to_target(&mut self, line: &Line) {
        match line.target.filter(|&target| self.windows.holding(target).is_some()) {
            Some(target) => {
                self.jumps.push((self.offset(), target));
                self.emit(&[0; 4]);
            }
            None => self.lead_to_code(line.instruction.near_branch_target()),
        }
    }

    fn lead_to_code(&mut self, target: u64) {
        self.plan.to_code.push(Displacement { place: self.offset() as u64, target });
        self.emit(&[0; 4]);
    }

    /// Leads the function's jumps to the lines that have moved.
    fn link(&mut self) {
        for (place, line) in std::mem::take(&mut self.jumps) {
            self.fill(place, self.labels[&line]);
        }
        for (index, line) in self.lines.all.iter().enumerate() {
            if let Some(&label) = line.target.and_then(|target| self.labels.get(&target))
                && line.is_long_jump()
                && self.windows.holding(index).is_none()
            {
                self.redirect(line.end(), label);
            }
        }
    }

    /// Has the jump in the code that ends at `end` lead to `offset`.
    fn redirect(&mut self, end: u64, offset: usize) {
        self.plan.to_trampolines.push(Displacement { place: end - 4, target: offset as u64 });
    }

    /// Sets a displacement from one offset to another.
    fn fill(&mut self, place: usize, target: usize) {
        let distance = target.wrapping_sub(place + 4) as u32;
        self.plan.trampolines[place..place + 4].copy_from_slice(&distance.to_le_bytes());
    }

    fn emit(&mut self, bytes: &[u8]) {
        self.plan.trampolines.extend_from_slice(bytes);
    }

    fn offset(&self) -> usize {
        self.plan.trampolines.len()
    }
}
