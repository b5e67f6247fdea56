//! The functions that a file's symbol tables name.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ktau_core::text;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use crate::demangle::{demangle, owner_of_cold_part};
use crate::elf::{entries, string_at};
use crate::symbol_sections::SymbolSections;

const LONGEST_SYMBOL: usize = 16 << 10;
/// Symbols may share one long string, so the tables' size does not bound the names'.
const MOST_NAME_BYTES: usize = 1 << 30;
/// About what a symbol takes beside its text.
const BYTES_PER_SYMBOL: usize = 256;

/// One of the source files that a symbol table lists.
pub(crate) type SourceId = u32;

#[derive(Debug)]
pub(crate) struct Symbol {
    pub address: u64,
    pub size: u64,
    pub is_ifunc: bool,
    pub is_local: bool,
    pub is_rust: bool,
    /// Known of local symbols only.
    pub source: Option<SourceId>,
    is_overloaded: bool,
    pub mangled: String,
    pub bare: String,
    pub signature: Option<String>,
}

impl Symbol {
    pub fn name(&self) -> &str {
        self.signature.as_deref().filter(|_| self.is_overloaded).unwrap_or(&self.bare)
    }

    /// The version of a symbol that is kept for programs which were linked long ago.
    pub fn hidden_version(&self) -> Option<&str> {
        self.mangled.split_once('@').map(|it| it.1).filter(|version| !version.starts_with('@'))
    }

    pub fn is_c(&self) -> bool {
        !self.is_rust && !self.mangled.starts_with("_Z")
    }

    /// Rust's names are unique, and C++ marks internal linkage with an `L` before a name's length.
    pub fn can_be_static(&self) -> bool {
        let is_mark = |pair: &[u8]| pair[0] == b'L' && pair[1].is_ascii_digit();
        let is_internal =
            self.mangled.contains("_GLOBAL__N") || self.mangled.as_bytes().windows(2).any(is_mark);
        self.is_c() || !self.is_rust && is_internal
    }

    /// Among aliases the public spelling comes first: `read` before `__read` and `__libc_read`.
    fn order(&self) -> impl Ord + '_ {
        let underscores = self.bare.bytes().take_while(|&byte| byte == b'_').count();
        let is_outdated = self.hidden_version().is_some();
        let is_unversioned = !self.mangled.contains('@');
        let rank = (self.is_local, is_outdated, underscores, self.bare.len(), is_unversioned);
        (self.address, self.is_ifunc, rank, &self.mangled)
    }
}

#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    /// By address once finished, with the best of a function's aliases first.
    pub symbols: Vec<Symbol>,
    /// Each with the symbol of the function that it belongs to; by address once finished.
    cold_parts: Vec<(Range<u64>, String)>,
    cold_parts_by_owner: HashMap<String, Vec<Range<u64>>>,
    sources: Vec<String>,
    pub name_bytes: usize,
}

impl SymbolTable {
    /// Adds a table's functions, or says what is wrong with it.
    pub fn read(&mut self, table: &SymbolSections) -> Result<(), &'static str> {
        // Each source file's local symbols follow its name.
        let mut source = None;
        for (index, entry) in entries::<Sym64<LE>>(&table.symbols).iter().enumerate() {
            let is_function = matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                && entry.st_shndx.get(LE) != elf::SHN_UNDEF;
            if entry.st_type() == elf::STT_FILE {
                source = None;
            } else if !is_function {
                continue;
            }
            match string_at(&table.strings, entry.st_name.get(LE).into(), LONGEST_SYMBOL) {
                Some([]) => self.name_bytes += BYTES_PER_SYMBOL,
                Some(name) if is_function => {
                    // `.symtab` spells versions this way itself.
                    let name = match table.hidden_versions.get(&index) {
                        Some(version) => text::from_bytes(&[name, version].join(&b'@')),
                        None => text::from_bytes(name),
                    };
                    self.add(entry, name, source);
                }
                Some(name) => {
                    self.name_bytes += BYTES_PER_SYMBOL + name.len();
                    source = Some(self.sources.len() as SourceId);
                    self.sources.push(text::from_bytes(name));
                }
                None => self.name_bytes += LONGEST_SYMBOL,
            }
            if self.name_bytes > MOST_NAME_BYTES {
                return Err("its function names take more than 1 GiB");
            }
        }
        Ok(())
    }

    fn add(&mut self, entry: &Sym64<LE>, mangled: String, source: Option<SourceId>) {
        let (address, size) = (entry.st_value.get(LE), entry.st_size.get(LE));
        self.name_bytes += BYTES_PER_SYMBOL + mangled.len();
        if let Some(owner) = owner_of_cold_part(&mangled) {
            self.name_bytes += owner.len();
            self.cold_parts.push((address..address.saturating_add(size), owner.to_owned()));
            return;
        }
        let name = demangle(&mangled);
        self.name_bytes += name.bare.len() + name.signature.as_ref().map_or(0, String::len);
        let is_local = entry.st_bind() == elf::STB_LOCAL;
        self.symbols.push(Symbol {
            address,
            size,
            is_ifunc: entry.st_type() == elf::STT_GNU_IFUNC,
            is_local,
            is_rust: name.is_rust,
            source: source.filter(|_| is_local),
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

    pub fn source_name(&self, source: SourceId) -> &str {
        &self.sources[source as usize]
    }

    pub fn starting_at(&self, address: u64) -> &[Symbol] {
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

    /// The symbol of the function whose cold part holds `address`.
    pub fn owner_of_cold_part_at(&self, address: u64) -> Option<&str> {
        let after = self.cold_parts.partition_point(|(range, _)| range.start <= address);
        let (range, owner) = self.cold_parts.get(after.checked_sub(1)?)?;
        range.contains(&address).then_some(owner)
    }

    /// The cold parts that are named after the function at `address`. Static functions of
    /// different source files can share a name, so some may be a namesake's.
    pub fn cold_parts_named_after(&self, address: u64) -> impl Iterator<Item = &Range<u64>> {
        let aliases = self.starting_at(address).iter();
        aliases.filter_map(|symbol| self.cold_parts_by_owner.get(&symbol.mangled)).flatten()
    }
}
