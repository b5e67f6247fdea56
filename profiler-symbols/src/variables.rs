//! The static variables that a file's symbol tables name.

use std::ops::Range;

use ktau_core::text;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use crate::demangle::demangle;
use crate::elf::{entries, string_at};
use crate::symbol_sections::SymbolSections;
use crate::{ElfFile, debug_file};

const LONGEST_NAME: usize = 1024;
/// Symbols may share one long string, so the tables' size does not bound the names'.
const MOST_BYTES: usize = 64 << 20;

/// The static variables of one file.
#[derive(Debug, Default)]
pub struct Variables {
    /// By their start, each with its mangled name.
    all: Vec<(Range<u64>, Box<[u8]>)>,
    bytes: usize,
}

impl Variables {
    /// A table that cannot be read names nothing.
    pub fn read(file: &ElfFile) -> Self {
        let table =
            |file: &ElfFile, kind| SymbolSections::read(file, &file.sections().ok()?, kind).ok()?;
        let table = table(file, elf::SHT_SYMTAB)
            .or_else(|| table(&debug_file::find(file, &file.sections().ok()?)?, elf::SHT_SYMTAB))
            .or_else(|| table(file, elf::SHT_DYNSYM))
            .unwrap_or_default();
        let mut variables = Self::default();
        for entry in entries::<Sym64<LE>>(&table.symbols) {
            let (address, size) = (entry.st_value.get(LE), entry.st_size.get(LE));
            if entry.st_type() == elf::STT_OBJECT
                && size != 0
                && variables.bytes < MOST_BYTES
                && let Some(name @ [_, ..]) =
                    string_at(&table.strings, entry.st_name.get(LE).into(), LONGEST_NAME)
            {
                variables.bytes += size_of::<(Range<u64>, Box<[u8]>)>() + name.len();
                variables.all.push((address..address.saturating_add(size), name.into()));
            }
        }
        variables.all.sort_unstable_by_key(|(addresses, _)| addresses.start);
        variables
    }

    /// The name and the addresses of the variable at an address, as the file states addresses.
    pub fn at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let after = self.all.partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, name) = self.all.get(after.checked_sub(1)?)?;
        addresses
            .contains(&address)
            .then(|| (demangle(&text::from_bytes(name)).bare, addresses.clone()))
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl ElfFile {
    /// Whether a segment that holds no code is loaded at an address, as the file states addresses.
    pub fn has_data_at(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| {
            segment.kind == elf::PT_LOAD
                && !segment.executable
                && address.wrapping_sub(segment.address) < segment.memory_size
        })
    }
}
