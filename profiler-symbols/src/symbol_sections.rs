//! The bytes of a symbol table: from its sections, or from MiniDebugInfo.

use std::collections::HashMap;
use std::io::Read;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Verdaux, Verdef};
use object::read::elf::{FileHeader, SectionHeader};

use crate::Result;
use crate::elf::{ElfFile, Sections, entries, string_at};

const LARGEST_MINI_DEBUG_INFO: u64 = 256 << 20;
const LONGEST_VERSION: usize = 256;

#[derive(Default)]
pub(crate) struct SymbolSections {
    pub symbols: Vec<u8>,
    pub strings: Vec<u8>,
    /// The versions that only programs linked long ago use, by the index of their symbol.
    pub hidden_versions: HashMap<usize, Vec<u8>>,
}

impl SymbolSections {
    /// The first table of this section type, if there is one.
    pub fn read(file: &ElfFile, sections: &Sections, kind: u32) -> Result<Option<Self>> {
        let Some(section) = sections.of_kind(kind) else { return Ok(None) };
        let strings = sections.all.get(section.link as usize);
        let strings = strings.ok_or_else(|| file.malformed("its symbols have no string table"))?;
        let (symbols, strings) = (file.read_section(section)?, file.read_section(strings)?);
        let versions = (kind == elf::SHT_DYNSYM).then(|| hidden_versions(file, sections, &strings));
        Ok(Some(Self { symbols, strings, hidden_versions: versions.flatten().unwrap_or_default() }))
    }

    /// Fedora and its kin leave a compressed ELF file in `.gnu_debugdata`, with the functions that
    /// `.dynsym` lacks. A damaged one counts as none, since the exported functions are still good.
    pub fn mini_debug_info(file: &ElfFile, sections: &Sections) -> Option<Self> {
        let compressed = file.read_section(sections.named(".gnu_debugdata")?).ok()?;
        let dictionary_limit_kib = (LARGEST_MINI_DEBUG_INFO >> 10) as u32;
        let reader = lzma_rust2::XzReader::new_mem_limit(&*compressed, true, dictionary_limit_kib);
        let mut bytes = Vec::new();
        reader.take(LARGEST_MINI_DEBUG_INFO).read_to_end(&mut bytes).ok()?;
        let table = FileHeader64::<LE>::parse(&*bytes).ok()?.section_headers(LE, &*bytes).ok()?;
        let symbols = table.iter().find(|section| section.sh_type(LE) == elf::SHT_SYMTAB)?;
        let strings = table.get(symbols.sh_link(LE) as usize)?;
        Some(Self {
            symbols: symbols.data(LE, &*bytes).ok()?.to_vec(),
            strings: strings.data(LE, &*bytes).ok()?.to_vec(),
            ..Self::default()
        })
    }
}

fn hidden_versions(
    file: &ElfFile,
    sections: &Sections,
    strings: &[u8],
) -> Option<HashMap<usize, Vec<u8>>> {
    let definitions = file.read_section(sections.of_kind(elf::SHT_GNU_VERDEF)?).ok()?;
    let mut names = HashMap::new();
    let mut rest = &definitions[..];
    for _ in 0..=elf::VERSYM_VERSION {
        let definition = entries::<Verdef<LE>>(rest).first()?;
        let name =
            entries::<Verdaux<LE>>(rest.get(definition.vd_aux.get(LE) as usize..)?).first()?;
        let name = string_at(strings, name.vda_name.get(LE).into(), LONGEST_VERSION)?;
        names.insert(definition.vd_ndx.get(LE) | elf::VERSYM_HIDDEN, name);
        match definition.vd_next.get(LE) {
            0 => break,
            next => rest = rest.get(next as usize..)?,
        }
    }
    let versions = file.read_section(sections.of_kind(elf::SHT_GNU_VERSYM)?).ok()?;
    let versions = entries::<elf::Versym<LE>>(&versions).iter().enumerate();
    let hidden =
        versions.filter_map(|(index, version)| Some((index, names.get(&version.0.get(LE))?)));
    Some(hidden.take(1 << 20).map(|(index, name)| (index, name.to_vec())).collect())
}
