//! What a file asks of the loader.

use std::collections::HashSet;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, Rela64, Sym64};

use super::image::Image;
use crate::ElfFile;
use crate::arch::MACHINE;
use crate::elf::{Section, Sections, entries, string_at};

const SETJMP: [&[u8]; 4] = [b"setjmp", b"_setjmp", b"sigsetjmp", b"__sigsetjmp"];

/// The slots of the global offset table that lead to a function which `longjmp` returns from.
pub(super) fn setjmp_slots(image: &Image, sections: &Sections) -> HashSet<u64> {
    let contents = |section: Option<&Section>| {
        section.and_then(|it| image.from(it.address).get(..it.size as usize)).unwrap_or_default()
    };
    let symbols = entries::<Sym64<LE>>(contents(sections.of_kind(elf::SHT_DYNSYM)));
    let names = contents(sections.named(".dynstr"));
    let is_setjmp = |relocation: &&Rela64<LE>| {
        let symbol = symbols.get(relocation.r_sym(LE, false) as usize);
        let name = symbol.and_then(|it| string_at(names, it.st_name.get(LE).into(), 16));
        MACHINE.slot_relocations.contains(&relocation.r_type(LE, false))
            && name.is_some_and(|name| SETJMP.contains(&name))
    };
    let tables = [".rela.plt", ".rela.dyn"].map(|name| contents(sections.named(name)));
    let relocations = tables.into_iter().flat_map(entries::<Rela64<LE>>);
    relocations.filter(is_setjmp).map(|relocation| relocation.r_offset.get(LE)).collect()
}

pub(super) fn has_text_relocations(file: &ElfFile, image: &Image) -> bool {
    let dynamic = file.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC);
    let table = entries::<Dyn64<LE>>(dynamic.map_or(&[], |segment| image.from(segment.address)));
    let tags = table.iter().map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
    tags.take_while(|&(tag, _)| tag != 0).any(|(tag, value)| {
        tag == u64::from(elf::DT_TEXTREL)
            || tag == u64::from(elf::DT_FLAGS) && value & u64::from(elf::DF_TEXTREL) != 0
    })
}
