//! What `.eh_frame` says of code: where each piece begins and ends, and how deep its stack is.
//!
//! It survives stripping, so it finds cold parts that have no symbol.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian,
    UnwindContext, UnwindSection,
};

use crate::ElfFile;
use crate::arch::MACHINE;
use crate::elf::Sections;

#[derive(Debug, Default)]
pub(crate) struct UnwindTable {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// By address, each with the offset of its record.
    pieces: Vec<(Range<u64>, usize)>,
}

/// Ranges of code by address, each with whether the function has anything on the stack there.
pub(crate) type FrameRows = Vec<(Range<u64>, bool)>;

impl UnwindTable {
    /// A missing or damaged section gives a table that knows less, or nothing.
    pub fn read(file: &ElfFile, sections: &Sections) -> Self {
        let Some(section) = sections.named(".eh_frame") else { return Self::default() };
        let mut table = Self {
            bytes: file.read_section(section).unwrap_or_default(),
            bases: BaseAddresses::default().set_eh_frame(section.address),
            pieces: Vec::new(),
        };
        let mut pieces = Vec::new();
        let section = table.section();
        let mut entries = section.entries(&table.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(record) = partial.parse(EhFrame::cie_from_offset)
            {
                pieces.push((record.initial_address()..record.end_address(), record.offset()));
            }
        }
        // The stubs for calls to other files share one record, and belong to no function.
        for stubs in [".plt", ".plt.got", ".plt.sec"].iter().filter_map(|name| sections.named(name))
        {
            pieces.retain(|(range, _)| range.start.wrapping_sub(stubs.address) >= stubs.size);
        }
        pieces.sort_unstable_by_key(|(range, _)| (range.start, range.end));
        table.pieces = pieces;
        table
    }

    fn section(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_vendor(MACHINE.vendor);
        section
    }

    pub fn piece_containing(&self, address: u64) -> Option<Range<u64>> {
        let after = self.pieces.partition_point(|(range, _)| range.start <= address);
        let (range, _) = self.pieces.get(after.checked_sub(1)?)?;
        range.contains(&address).then(|| range.clone())
    }

    /// Each piece of code, with the address of its table of exception handlers if it has one.
    pub fn pieces(&self) -> impl Iterator<Item = (Range<u64>, Option<u64>)> {
        let section = self.section();
        self.pieces.iter().map(move |(range, offset)| {
            let offset = EhFrameOffset(*offset);
            let record = section.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset);
            (range.clone(), record.ok().and_then(|record| Some(record.lsda()?.pointer())))
        })
    }

    /// The rows that overlap `code`.
    pub fn frame_rows(&self, code: &Range<u64>) -> FrameRows {
        let after = self.pieces.partition_point(|(range, _)| range.start <= code.start);
        let pieces = self.pieces[after.saturating_sub(1)..].iter();
        let section = self.section();
        let mut context = UnwindContext::new();
        let mut rows = Vec::new();
        for &(_, offset) in pieces.take_while(|(range, _)| range.start < code.end) {
            let record = section.fde_from_offset(
                &self.bases,
                EhFrameOffset(offset),
                EhFrame::cie_from_offset,
            );
            let Ok(record) = record else { continue };
            let Ok(mut table) = record.rows(&section, &self.bases, &mut context) else { continue };
            while let Ok(Some(row)) = table.next_row() {
                let range = row.start_address().max(code.start)..row.end_address().min(code.end);
                let is_next =
                    rows.last().is_none_or(|(last, _): &(Range<u64>, _)| last.end <= range.start);
                // An expression says nothing that can be used here.
                if let CfaRule::RegisterAndOffset { register, offset } = *row.cfa()
                    && !range.is_empty()
                    && is_next
                {
                    rows.push((range, (register, offset) != MACHINE.frame_at_entry));
                }
            }
        }
        rows
    }
}
