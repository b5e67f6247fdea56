//! The functions that a file's symbol tables name.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ktau_core::text;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use crate::demangle::{demangle, owner_of_cold_part};
use crate::elf::{Sections, entries, string_at};
use crate::{ElfFile, Result};

const LONGEST_SYMBOL: usize = 16 << 10;
/// Symbols may share one long string, so the tables' size does not bound the names'.
const MOST_NAME_BYTES: usize = 1 << 30;
/// About what a symbol takes beside its text.
const BYTES_PER_SYMBOL: usize = 256;

/// One function under one of its names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Bare and demangled. Only a C++ function that is overloaded in its file has its parameter
    /// list. Copies of one function (generic instances, statics in headers) share a name.
    pub name: String,
    /// The virtual address in the file, which tells functions apart.
    pub address: u64,
    /// In bytes, without cold parts; 0 if the symbol does not say.
    pub size: u64,
    pub(crate) is_ifunc: bool,
}

#[derive(Debug)]
pub(crate) struct Symbol {
    pub address: u64,
    pub size: u64,
    pub is_ifunc: bool,
    is_local: bool,
    is_overloaded: bool,
    pub mangled: String,
    pub bare: String,
    pub signature: Option<String>,
}

impl Symbol {
    pub fn name(&self) -> &str {
        self.signature.as_deref().filter(|_| self.is_overloaded).unwrap_or(&self.bare)
    }

    pub fn to_function(&self) -> Function {
        let Self { address, size, is_ifunc, .. } = *self;
        Function { name: self.name().to_owned(), address, size, is_ifunc }
    }

    /// Among aliases the public spelling comes first: `read` before `__read` and `__libc_read`.
    fn order(&self) -> impl Ord + '_ {
        let underscores = self.bare.bytes().take_while(|&byte| byte == b'_').count();
        (self.address, self.is_ifunc, self.is_local, underscores, self.bare.len(), &self.mangled)
    }
}

#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    /// By address once finished, with the best of a function's aliases first.
    pub symbols: Vec<Symbol>,
    /// Each with the symbol of the function that it belongs to; by address once finished.
    cold_parts: Vec<(Range<u64>, String)>,
    cold_parts_by_owner: HashMap<String, Vec<Range<u64>>>,
    name_bytes: usize,
}

impl SymbolTable {
    /// Adds the first table of this section type, and says whether there was one.
    pub fn read(&mut self, file: &ElfFile, sections: &Sections, kind: u32) -> Result<bool> {
        let Some(section) = sections.all.iter().find(|section| section.kind == kind) else {
            return Ok(false);
        };
        let strings = sections.all.get(section.link as usize);
        let strings = strings.ok_or_else(|| file.malformed("its symbols have no string table"))?;
        let (table, strings) = (file.read_section(section)?, file.read_section(strings)?);
        for entry in entries::<Sym64<LE>>(&table) {
            let is_function = matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            if !is_function || entry.st_shndx.get(LE) == elf::SHN_UNDEF {
                continue;
            }
            match string_at(&strings, entry.st_name.get(LE).into(), LONGEST_SYMBOL) {
                Some([]) => self.name_bytes += BYTES_PER_SYMBOL,
                Some(name) => self.add(entry, text::from_bytes(name)),
                None => self.name_bytes += LONGEST_SYMBOL,
            }
            if self.name_bytes > MOST_NAME_BYTES {
                return Err(file.malformed("its function names take more than 1 GiB"));
            }
        }
        Ok(true)
    }

    fn add(&mut self, entry: &Sym64<LE>, mangled: String) {
        let (address, size) = (entry.st_value.get(LE), entry.st_size.get(LE));
        self.name_bytes += BYTES_PER_SYMBOL + mangled.len();
        if let Some(owner) = owner_of_cold_part(&mangled) {
            self.name_bytes += owner.len();
            self.cold_parts.push((address..address.saturating_add(size), owner.to_owned()));
            return;
        }
        let name = demangle(&mangled);
        self.name_bytes += name.bare.len() + name.signature.as_ref().map_or(0, String::len);
        self.symbols.push(Symbol {
            address,
            size,
            is_ifunc: entry.st_type() == elf::STT_GNU_IFUNC,
            is_local: entry.st_bind() == elf::STB_LOCAL,
            is_overloaded: false,
            mangled,
            bare: name.bare,
            signature: name.signature,
        });
    }

    pub fn finish(&mut self) {
        self.symbols.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        self.symbols.dedup_by(|a, b| a.order() == b.order());
        self.cold_parts.sort_unstable_by_key(|(range, _)| range.start);
        for (range, owner) in &self.cold_parts {
            self.cold_parts_by_owner.entry(owner.clone()).or_default().push(range.clone());
        }
        let mut signatures = HashMap::new();
        let mut overloaded = HashSet::new();
        for symbol in &self.symbols {
            if *signatures.entry(&symbol.bare).or_insert(&symbol.signature) != &symbol.signature {
                overloaded.insert(symbol.bare.clone());
            }
        }
        for symbol in &mut self.symbols {
            symbol.is_overloaded = overloaded.contains(&symbol.bare);
        }
    }

    /// Each function's aliases, the best first.
    pub fn functions(&self) -> impl Iterator<Item = &[Symbol]> {
        self.symbols.chunk_by(|a, b| (a.address, a.is_ifunc) == (b.address, b.is_ifunc))
    }

    fn starting_at(&self, address: u64) -> &[Symbol] {
        let first = self.symbols.partition_point(|symbol| symbol.address < address);
        &self.symbols[first..self.symbols.partition_point(|symbol| symbol.address <= address)]
    }

    pub fn containing(&self, address: u64) -> Option<&Symbol> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let start = self.symbols.get(after.checked_sub(1)?)?.address;
        self.starting_at(start).iter().find(|symbol| address - start < symbol.size.max(1))
    }

    pub fn cold_part_containing(&self, address: u64) -> Option<Range<u64>> {
        let after = self.cold_parts.partition_point(|(range, _)| range.start <= address);
        let (range, _) = self.cold_parts.get(after.checked_sub(1)?)?;
        range.contains(&address).then(|| range.clone())
    }

    /// The cold parts that are named after the function at `address`. Static functions of
    /// different source files can share a name, so some may be a namesake's.
    pub fn cold_parts_named_after(&self, address: u64) -> impl Iterator<Item = &Range<u64>> {
        let aliases = self.starting_at(address).iter();
        aliases.filter_map(|symbol| self.cold_parts_by_owner.get(&symbol.mangled)).flatten()
    }
}
