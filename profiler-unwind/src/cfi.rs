//! Call frame information: the tables `.eh_frame` and `.debug_frame`, which say for each
//! instruction where its function's caller is.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, FrameDescriptionEntry,
    LittleEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use ktau_symbols::{Contents, ElfFile};

use crate::arch::{Arch, Native};
use crate::rule::{Cfa, Rule, Saved, WORD};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A file's tables. A missing or damaged one knows less, or nothing.
pub(crate) struct CallFrames {
    bases: BaseAddresses,
    eh_frame: Table,
    debug_frame: Table,
    /// `_init` and `_fini`, which the linker puts together from pieces and no table describes.
    initialisers: [Range<u64>; 2],
}

struct Table {
    bytes: Vec<u8>,
    /// The first address and the offset of each record, sorted.
    index: Vec<(u64, usize)>,
}

/// `.eh_frame_hdr`, which spares reading every record of `.eh_frame`.
struct SortedRecords {
    eh_frame: u64,
    index: Vec<(u64, usize)>,
}

impl SortedRecords {
    /// Version 1, and the encodings that every linker chooses: 32-bit distances.
    const FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

    fn parse(header: &Contents) -> Option<Self> {
        let [Self::FORMAT, start, _count, table @ ..] = header.bytes.as_chunks().0 else {
            return None;
        };
        let address = |distance: &[u8; 4]| {
            header.address.wrapping_add_signed(i32::from_le_bytes(*distance).into())
        };
        // This one distance counts from its own place.
        let eh_frame = address(start).wrapping_add(4);
        let index = table.as_chunks().0.iter().map(|[function, record]| {
            (address(function), address(record).wrapping_sub(eh_frame) as usize)
        });
        Some(Self { eh_frame, index: index.collect() })
    }
}

impl CallFrames {
    pub fn read(file: &ElfFile) -> Self {
        let header = file.segment(object::elf::PT_GNU_EH_FRAME).unwrap_or_default();
        let sorted = SortedRecords::parse(&header);
        // A file may have lost its section headers.
        let by_header = || file.rest_of_segment(sorted.as_ref()?.eh_frame);
        let Contents { address, bytes } =
            file.section(".eh_frame").or_else(by_header).unwrap_or_default();
        let bases = BaseAddresses::default().set_eh_frame(address);
        let index = sorted.map_or_else(|| index_of(&eh_frame(&bytes), &bases), |it| it.index);
        let eh_frame = Table { bytes, index };
        let bytes = file.section(".debug_frame").unwrap_or_default().bytes;
        let debug_frame = Table { index: index_of(&debug_frame(&bytes), &bases), bytes };
        let initialisers = [".init", ".fini"].map(|it| file.section_addresses(it).unwrap_or(0..0));
        Self { bases, eh_frame, debug_frame, initialisers }
    }

    pub fn bytes(&self) -> usize {
        let size = |table: &Table| table.bytes.len() + size_of_val(&table.index[..]);
        size(&self.eh_frame) + size(&self.debug_frame)
    }

    /// Whether `address` lies where `_init` or `_fini` has made its frame.
    pub fn is_in_initialiser(&self, address: u64) -> bool {
        let is_past_prologue = |code: &Range<u64>| address - code.start >= WORD;
        let mut holders = self.initialisers.iter().filter(|code| code.contains(&address));
        holders.any(|code| {
            is_past_prologue(code) && code.end - address > Native::SHORTEST_INSTRUCTION.into()
        })
    }

    /// The code of the function, or of the part of one, that holds `address`.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        let record = self.in_eh_frame(address).or_else(|| self.in_debug_frame(address))?;
        Some(record.initial_address()..record.end_address())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        if let Some(record) = self.in_eh_frame(address) {
            return self.rule_in(&eh_frame(&self.eh_frame.bytes), &record, address);
        }
        self.rule_in(&debug_frame(&self.debug_frame.bytes), &self.in_debug_frame(address)?, address)
    }

    fn in_eh_frame(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        self.search(&eh_frame(&self.eh_frame.bytes), &self.eh_frame.index, address)
    }

    fn in_debug_frame(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        self.search(&debug_frame(&self.debug_frame.bytes), &self.debug_frame.index, address)
    }

    fn search<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        index: &[(u64, usize)],
        address: u64,
    ) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let after = index.partition_point(|&(start, _)| start <= address);
        let &(_, offset) = index.get(after.checked_sub(1)?)?;
        let record = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset);
        record.ok().filter(|record| record.contains(address))
    }

    fn rule_in<'a>(
        &self,
        section: &impl UnwindSection<Bytes<'a>>,
        record: &FrameDescriptionEntry<Bytes<'a>>,
        address: u64,
    ) -> Option<Rule> {
        let mut context = UnwindContext::new();
        let row =
            record.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let code = |it: &UnwindExpression<usize>| Some(it.get(section).ok()?.0.slice().into());
        let saved = row.registers().filter_map(|(register, rule)| {
            let saved = match rule {
                RegisterRule::Offset(offset) => Saved::At(*offset),
                RegisterRule::Expression(expression) => Saved::AtExpression(code(expression)?),
                RegisterRule::ValOffset(offset) => Saved::Is(*offset),
                RegisterRule::ValExpression(expression) => Saved::IsExpression(code(expression)?),
                RegisterRule::Register(other) => Saved::In(*other),
                _ => return None,
            };
            Some((*register, saved))
        });
        let mut rule = Rule {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Cfa::Register(*register, *offset)
                }
                CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
            },
            saved: saved.collect(),
            is_signal_frame: record.is_signal_trampoline(),
            function: record.initial_address()..record.end_address(),
        };
        if Native::HAS_LINK_REGISTER && rule.place_of(Native::RETURN_ADDRESS).is_none() {
            rule.saved.push((Native::RETURN_ADDRESS, Saved::In(Native::RETURN_ADDRESS)));
        }
        Some(rule)
    }
}

fn eh_frame(bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(Native::VENDOR);
    section
}

fn debug_frame(bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_vendor(Native::VENDOR);
    section
}

fn index_of<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(record) = partial.parse(S::cie_from_offset)
        {
            index.push((record.initial_address(), record.offset()));
        }
    }
    index.sort_unstable();
    index
}
