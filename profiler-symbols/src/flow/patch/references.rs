//! Every address in a file's code that control may come to, other than from the instruction before.
//!
//! It errs on one side: a number that only looks like an address pins an instruction, which may cost
//! a function its room and nothing else.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use super::handlers;
use super::image::Image;
use crate::decoder::Code;
use crate::elf::Sections;

/// Each list is sorted.
#[derive(Default)]
pub(super) struct References {
    /// The target and the source of each direct jump.
    jumps: Vec<(u64, u64)>,
    /// What symbols, unwind records, calls and landing pads say is the start of an instruction.
    starts: Vec<u64>,
    /// What data and operands may point to: functions, and the labels of jump tables.
    pointers: Vec<u64>,
    landing_pads: Vec<u64>,
    /// The starts of the code whose landing pads are not known.
    unknown_handlers: Vec<u64>,
    /// Where each call stands.
    calls: Vec<u64>,
    /// Code without a call has a landing pad, as with `-fnon-call-exceptions` and in Ada.
    pub faults_throw: bool,
}

impl References {
    pub fn find(code: &Code, sections: &Sections, image: &Image) -> Self {
        let mut found = Self::default();
        found.starts.extend(code.table.symbols.iter().map(|symbol| symbol.address));
        let mut handled = Vec::new();
        for (piece, table) in (code.unwind)().pieces() {
            found.starts.push(piece.start);
            let Some(table) = table.filter(|&table| table != 0) else { continue };
            match handlers::landing_pads(image.from(table), piece.start) {
                Some(pads) => handled.extend(pads),
                None => found.unknown_handlers.push(piece.start),
            }
        }
        let mut tables = Vec::new();
        for piece in pieces(sections, &found.starts) {
            found.decode(image, piece, &mut tables);
        }
        found.read_relative_tables(image, tables);
        found.read_addresses(image);
        found.faults_throw = handled.iter().any(|(_, code)| within(&found.calls, code).is_empty());
        found.landing_pads.extend(handled.iter().map(|(pad, _)| pad));
        found.starts.extend(&found.landing_pads);
        found.jumps.sort_unstable();
        for list in [&mut found.starts, &mut found.pointers, &mut found.landing_pads] {
            list.sort_unstable();
            list.dedup();
        }
        found
    }

    /// The target and the source of each direct jump into `code`.
    pub fn jumps_into(&self, code: &Range<u64>) -> &[(u64, u64)] {
        let before = |address| self.jumps.partition_point(|&(target, _)| target < address);
        &self.jumps[before(code.start)..before(code.end)]
    }

    pub fn starts_in(&self, code: &Range<u64>) -> &[u64] {
        within(&self.starts, code)
    }

    pub fn pointers_into(&self, code: &Range<u64>) -> &[u64] {
        within(&self.pointers, code)
    }

    pub fn landing_pads_in(&self, code: &Range<u64>) -> &[u64] {
        within(&self.landing_pads, code)
    }

    pub fn has_unknown_handlers(&self, code: &Range<u64>) -> bool {
        !within(&self.unknown_handlers, code).is_empty()
    }

    fn decode(&mut self, image: &Image, piece: Range<u64>, tables: &mut Vec<u64>) {
        let bytes = image.from(piece.start);
        let bytes = bytes.get(..(piece.end - piece.start) as usize).unwrap_or(bytes);
        for instruction in Decoder::with_ip(64, bytes, piece.start, DecoderOptions::NONE) {
            if instruction.mnemonic() == Mnemonic::Call {
                self.calls.push(instruction.ip());
            }
            if instruction.op0_kind() == OpKind::NearBranch64 {
                match (instruction.flow_control(), instruction.near_branch_target()) {
                    (FlowControl::Call, target) => self.starts.push(target),
                    (_, target) => self.jumps.push((target, instruction.ip())),
                }
            } else if let Some(address) = address_taken(image, &instruction) {
                tables.push(address);
                self.pointers.extend(image.is_code(address).then_some(address));
            }
        }
    }

    /// A position-independent jump table holds distances from its own start. Nothing says how many,
    /// so it is read for as long as they lead to code, up to the next address that is taken.
    fn read_relative_tables(&mut self, image: &Image, mut starts: Vec<u64>) {
        starts.sort_unstable();
        starts.dedup();
        let ends = starts.iter().copied().skip(1).chain([u64::MAX]);
        for (&start, end) in starts.iter().zip(ends) {
            let distances = image.from(start).as_chunks().0.iter().take((end - start) as usize / 4);
            let targets =
                distances.map(|&it| start.wrapping_add_signed(i32::from_le_bytes(it).into()));
            self.pointers.extend(targets.take_while(|&target| image.is_code(target)));
        }
    }

    /// Whole addresses lie in the data or, until the loader has run, in its relocations.
    fn read_addresses(&mut self, image: &Image) {
        let code = image.segments.iter().filter(|segment| segment.executable);
        for code in code.map(|it| it.address..it.address + it.bytes.len() as u64) {
            for segment in &image.segments {
                let aligned = image.from(segment.address.next_multiple_of(8));
                let words = aligned.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
                self.pointers.extend(words.filter(|word| code.contains(word)));
            }
        }
    }
}

/// The address that an instruction puts into a register or into memory, if it may be doing that.
pub(super) fn address_taken(image: &Image, instruction: &Instruction) -> Option<u64> {
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        _ if !image.has_fixed_addresses() => None,
        Mnemonic::Lea => Some(instruction.memory_displacement64()).filter(|&it| image.is_code(it)),
        Mnemonic::Mov | Mnemonic::Push | Mnemonic::Add => {
            let last = instruction.op_count().checked_sub(1)?;
            instruction.try_immediate(last).ok().filter(|&address| image.is_code(address))
        }
        _ => None,
    }
}

/// All the code, cut at each of `starts` so that data in it cannot lead the decoder far astray.
fn pieces(sections: &Sections, starts: &[u64]) -> Vec<Range<u64>> {
    let code = sections.all.iter().filter(|section| section.executable);
    let mut code: Vec<_> = code.map(|it| it.address..it.address.saturating_add(it.size)).collect();
    code.sort_unstable_by_key(|section| section.start);
    let mut cuts = starts.to_vec();
    cuts.sort_unstable();
    let (mut pieces, mut start) = (Vec::new(), 0);
    for section in code {
        start = section.start.max(start);
        for &end in within(&cuts, &section).iter().chain([&section.end]) {
            if end > start {
                pieces.push(start..end);
                start = end;
            }
        }
    }
    pieces
}

fn within<'a>(sorted: &'a [u64], range: &Range<u64>) -> &'a [u64] {
    let before = |address| sorted.partition_point(|&it| it < address);
    &sorted[before(range.start)..before(range.end)]
}
