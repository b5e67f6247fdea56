//! Where the slots of a file's global offset table lead, if that is into the file itself.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};

use crate::arch::MACHINE;
use crate::elf::{ElfFile, Section, Sections, entries};

/// Linkers write two: `.rela.dyn` and `.rela.plt`.
const MOST_RELOCATION_SECTIONS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct GlobalOffsetTable(HashMap<u64, u64>);

impl GlobalOffsetTable {
    /// A missing or damaged section gives a table that knows less.
    pub fn read(file: &ElfFile, sections: &Sections) -> Self {
        let read = |section: &Section| file.read_section(section).unwrap_or_default();
        let Some(index) = sections.all.iter().position(|it| it.kind == elf::SHT_DYNSYM) else {
            return Self::default();
        };
        let symbols = read(&sections.all[index]);
        let relocations = (sections.all.iter())
            .filter(|section| section.kind == elf::SHT_RELA && section.link as usize == index);
        let mut targets = HashMap::new();
        for section in relocations.take(MOST_RELOCATION_SECTIONS) {
            for relocation in entries::<Rela64<LE>>(&read(section)) {
                let symbol =
                    entries::<Sym64<LE>>(&symbols).get(relocation.r_sym(LE, false) as usize);
                if let Some(symbol) = symbol
                    && MACHINE.slot_relocations.contains(&relocation.r_type(LE, false))
                    && symbol.st_type() == elf::STT_FUNC
                    && symbol.st_shndx.get(LE) != elf::SHN_UNDEF
                {
                    targets.insert(relocation.r_offset.get(LE), symbol.st_value.get(LE));
                }
            }
        }
        Self(targets)
    }

    /// The function that a slot is for, unless another file interposes its own.
    pub fn target(&self, slot: u64) -> Option<u64> {
        self.0.get(&slot).copied()
    }
}
